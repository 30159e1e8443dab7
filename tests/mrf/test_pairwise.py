from itertools import product

import numpy as np
import pytest

from sesamoid import InputError
from sesamoid.mrf import solve_pairwise


def energies(labels, unary, edges, distance, weights):
    data = unary[np.arange(len(unary)), labels].sum(-1)
    return data + (weights * distance[labels[..., edges[:, 0]], labels[..., edges[:, 1]]]).sum(-1)


def problem(seed, nodes=9, choices=4):
    rng = np.random.default_rng(seed)
    points, edges = rng.normal(size=(choices, 2)), rng.integers(nodes, size=(2 * nodes, 2))
    distance = np.linalg.norm(points[:, None] - points, axis=-1).clip(max=2)
    return rng.normal(size=(nodes, choices)), edges, distance, rng.uniform(0, 0.6, len(edges))


def expand(labels, label, terms):
    """The best expansion move, by trying them all."""
    moves = np.where(list(product([False, True], repeat=len(labels))), label, labels)
    return moves[energies(moves, *terms).argmin()]


@pytest.mark.parametrize("seed", range(20))
def test_two_labels_give_the_optimum(seed):
    terms = problem(seed, choices=2)
    best = energies(np.array(list(product(range(2), repeat=9))), *terms).min()
    assert solve_pairwise(*terms).energy == pytest.approx(best)


@pytest.mark.parametrize("seed", range(20))
def test_each_cycle_equals_plain_expansion(seed):
    terms, labels = problem(seed), np.zeros(9, int)
    for cycles in (1, 2, 3, 4):
        for label in range(4):
            labels = expand(labels, label, terms)
        assert solve_pairwise(*terms, max_cycles=cycles).labels.tolist() == labels.tolist()
    assert solve_pairwise(*terms).energy == pytest.approx(energies(labels, *terms))


@pytest.mark.parametrize("seed", range(20))
def test_a_warm_start_equals_plain_expansion_from_its_labels(seed):
    start, terms = solve_pairwise(*problem(seed + 100)), problem(seed)
    labels, balance = start.labels.copy(), start.balance.copy()
    for label in range(4):
        labels = expand(labels, label, terms)
    assert solve_pairwise(*terms, start=start, max_cycles=1).labels.tolist() == labels.tolist()
    assert np.array_equal(start.balance, balance)


@pytest.mark.parametrize("kind", ["squared", "arbitrary"])
def test_other_distances_descend_to_near_the_optimum(kind):
    every, gaps = np.array(list(product(range(4), repeat=7))), []
    for seed in range(30):
        unary, edges, distance, weights = problem(seed, nodes=7)
        distance = distance**2 if kind == "squared" else np.random.default_rng(seed).normal(size=(4, 4))
        terms = unary, edges, distance, weights
        steps = [solve_pairwise(*terms, max_cycles=cycles) for cycles in (1, 2, None)]
        scores = energies(every, *terms)
        assert scores[0] + 1e-9 >= steps[0].energy >= steps[1].energy >= steps[2].energy
        assert steps[2].energy == pytest.approx(energies(steps[2].labels, *terms))
        assert steps[2].energy <= scores[(every != steps[2].labels).sum(1) == 1].min() + 1e-9
        gaps.append((steps[2].energy - scores.min()) / (scores.mean() - scores.min()))
    assert np.mean(gaps) < 0.02


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9), (1, -1e9)])
def test_units_do_not_matter(scale, offset):
    unary, edges, distance, weights = problem(0, nodes=200)
    moved = solve_pairwise(unary * scale + offset, edges, distance * scale + offset, weights)
    assert moved.labels.tolist() == solve_pairwise(unary, edges, distance, weights).labels.tolist()


def test_integer_energy_is_exact_past_64_bits():
    unary, edges, distance, _ = problem(1, nodes=50)
    unary, distance = (100 * unary).astype(int), np.ceil(20 * distance).astype(np.uint8)
    plain = solve_pairwise(unary, edges, distance)
    assert plain.energy == energies(plain.labels, unary, edges, distance, np.int64(1))
    assert solve_pairwise(unary + 2**62, edges, distance).energy == plain.energy + 50 * 2**62


@pytest.mark.parametrize("forbidden", [np.inf, 1e30])
def test_forbidden_labels_are_left_within_one_cycle(forbidden):
    unary, *rest = problem(2, nodes=100)
    unary[::2, 0] = unary[::3, 3] = forbidden
    assert solve_pairwise(unary.astype(np.float32), *rest, max_cycles=1).energy < 100


def test_without_edges_each_node_takes_its_best():
    assert solve_pairwise([[2, 1], [0, 3]], [], [[0, 1], [1, 0]]).labels.tolist() == [1, 0]
    assert solve_pairwise(np.empty((0, 2)), [], [[0, 1], [1, 0]]).energy == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("unary", [[0, np.nan], [0, 0]]),
        ("unary", [[np.inf, np.inf], [0, 0]]),
        ("unary", [[0, 1], [0]]),
        ("edges", [[0, 2]]),
        ("edges", [[-1, 0]]),
        ("edges", [[0.5, 1]]),
        ("distance", [[0]]),
        ("distance", [[0, np.inf], [1, 0]]),
        ("weights", [1, 1]),
        ("max_cycles", 0),
        ("start", [0, 1]),
    ],
)
def test_bad_arguments_are_named(name, value):
    good = {"unary": np.eye(2), "edges": [[0, 1]], "distance": 1 - np.eye(2)}
    with pytest.raises(InputError, match=name):
        solve_pairwise(**good | {name: value})


def test_a_start_of_another_shape_is_refused():
    with pytest.raises(InputError, match="start"):
        solve_pairwise(*problem(0, nodes=8), start=solve_pairwise(*problem(0)))
