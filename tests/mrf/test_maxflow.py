import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from sesamoid.mrf.maxflow import FREE, Graph, max_flow


@pytest.mark.parametrize("seed", range(40))
def test_flow_and_cut_equal_scipys_maximum(seed):
    rng = np.random.default_rng(seed)
    nodes = rng.integers(2, 300)
    edges = rng.integers(nodes, size=(3 * nodes, 2))
    capacity = rng.integers(0, rng.integers(2, 30), 2 * len(edges))
    excess = rng.integers(-40, 40, nodes) * (rng.random(nodes) < rng.random())
    tails, heads = edges.ravel(), edges[:, ::-1].ravel()
    dense = np.zeros((nodes + 2, nodes + 2), np.int32)
    np.add.at(dense, (tails, heads), capacity)
    dense[nodes, :nodes], dense[:nodes, nodes + 1] = excess.clip(0), (-excess).clip(0)
    expected = maximum_flow(csr_array(dense), nodes, nodes + 1).flow_value

    left, link = excess.copy(), np.empty(nodes, np.int32)
    max_flow(Graph.from_edges(edges, nodes), capacity.copy(), left, link)

    side = np.append(link != FREE, [True, False])
    assert excess.clip(0).sum() - left.clip(0).sum() == expected == dense[side][:, ~side].sum()
