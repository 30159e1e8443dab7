"""A problem cut down to a few states, under a tighter relaxation.

Factors that share two nodes need only agree on each node by itself. To make them agree on the pair, it becomes a node
of its own. A factor is then a list of rows, each a cost and the labels of its nodes and pairs that go with it.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from sesamoid.compute import kernel
from sesamoid.mrf.arguments import Array
from sesamoid.mrf.graph import FactorGraph, Factors, Problem, add_costs

# Pairs grow with the square of a factor's order, and would swamp larger factors.
_MAX_PAIRED_ORDER = 6


class Rows(NamedTuple):
    """The finite entries of each factor. A cell holds the place of one label among the factor's messages."""

    costs: Array
    cells: Array
    first_row: Array  # by factor
    first_cell: Array  # by factor
    order: Array  # by factor
    width: Array  # by factor: how many messages it has

    @kernel
    def min_marginals(self, factor: int, incoming: Array, outgoing: Array) -> None:
        costs, cells, first_row, first_cell, orders, width = self
        for message in range(width[factor]):
            outgoing[message] = np.inf
        cell, order = np.uint64(first_cell[factor]), np.uint64(orders[factor])
        for row in range(first_row[factor], first_row[factor + 1]):
            total = costs[row]
            for k in range(order):
                total += incoming[cells[cell + k]]
            if total < np.inf:
                for k in range(order):
                    outgoing[cells[cell + k]] = min(outgoing[cells[cell + k]], total)
            cell += order


def tighten(problem: Problem, kept: Array, limit: float) -> Problem:
    """Return the problem on the `kept` states alone, less entries of `limit` or more. Nodes for pairs come last."""
    graph, unary, factors = problem
    sizes = graph.tally(kept)
    ends, pair, pair_sizes = _shared_pairs(graph, sizes)
    factor = np.append(graph.factor, graph.factor[ends[:, 0]])
    by_factor = np.argsort(factor, kind="stable")
    orders = np.bincount(factor)
    tight = FactorGraph.build(np.append(sizes, pair_sizes), orders, np.append(graph.node, len(sizes) + pair)[by_factor])
    ends = np.vstack([np.arange(len(graph.node)).repeat(2).reshape(-1, 2), ends])[by_factor]
    label_of = np.flatnonzero(kept) - graph.first_state[:-1].repeat(sizes)

    entries = graph.entries(sizes)
    rows = Rows(
        np.empty(entries.sum()),
        np.empty(entries @ orders, np.uint32),
        np.zeros(len(orders) + 1, np.int64),
        np.zeros(len(orders) + 1, np.int64),
        orders,
        np.diff(tight.first_message[tight.first_slot]),
    )
    _fill(graph, factors, tight, ends, label_of, limit, rows)
    return Problem(tight, np.append(unary[kept], np.zeros(pair_sizes.sum())), rows)


def _shared_pairs(graph: FactorGraph, sizes: Array) -> tuple[Array, Array, Array]:
    """Return the two slots of each use of a shared pair, the number of that pair, and each pair's size."""
    orders = np.diff(graph.first_slot)
    found = [np.empty((0, 2), np.int64)]
    for order in range(2, _MAX_PAIRED_ORDER + 1):
        places = np.array(list(combinations(range(order), 2)))
        found.append((graph.first_slot[:-1][orders == order, None, None] + places).reshape(-1, 2))
    ends = np.vstack(found)
    ends = np.where(graph.node[ends[:, :1]] < graph.node[ends[:, 1:]], ends, ends[:, ::-1])
    ends = ends[(sizes[graph.node[ends]] > 1).all(axis=1)]
    keys = graph.node[ends] @ [len(sizes), 1]
    _, inverse, uses = np.unique(keys, return_inverse=True, return_counts=True)
    shared = uses[inverse] > 1
    keys, pair = np.unique(keys[shared], return_inverse=True)
    return ends[shared], pair, sizes[keys // len(sizes)] * sizes[keys % len(sizes)]


@kernel
def _fill(
    graph: FactorGraph, factors: Factors, tight: FactorGraph, ends: Array, label_of: Array, limit: float, rows: Rows
) -> None:
    """List each factor's entries. `ends` gives for each slot of `tight` the slots of `graph` that it stands for."""
    node_of, first_state = graph.node, tight.first_state
    labels = np.zeros(len(graph.first_state) - 1, np.int64)
    digit = np.zeros(len(node_of), np.int64)  # by slot: its place among the node's kept labels
    costs = np.zeros(graph.first_state[-1])
    row = cell = 0
    for factor in range(len(graph.first_slot) - 1):
        first, last = graph.first_slot[factor], graph.first_slot[factor + 1] - 1
        origin = tight.first_message[tight.first_slot[factor]]
        turning = last
        while turning >= first:  # an odometer
            for slot in range(first, last + 1):
                labels[node_of[slot]] = label_of[first_state[node_of[slot]] + digit[slot]]
            if digit[last] == 0:
                for state in range(first_state[node_of[last]], first_state[node_of[last] + 1]):
                    costs[label_of[state]] = 0
                add_costs(factors, factor, last - first, labels, costs)
            if costs[labels[node_of[last]]] < limit:
                rows.costs[row] = costs[labels[node_of[last]]]
                row += 1
                for slot in range(tight.first_slot[factor], tight.first_slot[factor + 1]):
                    a, b = ends[slot, 0], ends[slot, 1]
                    size = 0 if a == b else first_state[node_of[b] + 1] - first_state[node_of[b]]
                    rows.cells[cell] = tight.first_message[slot] - origin + digit[a] * size + digit[b]
                    cell += 1
            turning = last
            while turning >= first:
                digit[turning] += 1
                if digit[turning] < first_state[node_of[turning] + 1] - first_state[node_of[turning]]:
                    break
                digit[turning] = 0
                turning -= 1
        rows.first_row[factor + 1], rows.first_cell[factor + 1] = row, cell
