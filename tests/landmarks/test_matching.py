from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sesamoid import InputError
from sesamoid.landmarks import ShapePrior, match
from sesamoid.landmarks.shapes import side_ratios
from sesamoid.landmarks.triplets import Triplets


def scene(seed, landmarks=30, choices=20, triplets=150):
    """Candidate 7, or the last of fewer, is the true one; the costs say nothing."""
    rng = np.random.default_rng(seed)
    shapes = rng.normal(size=(landmarks, 3)) * [40, 25, 15] + rng.normal(size=(6, landmarks, 3))
    truth = 1.2 * shapes[0] @ Rotation.from_quat(rng.normal(size=4)).as_matrix()
    away = rng.normal(size=(landmarks, choices, 3))
    away *= rng.uniform(15, 60, (landmarks, choices, 1)) / np.linalg.norm(away, axis=2, keepdims=True)
    away[:, min(7, choices - 1)] = 0
    prior = ShapePrior.fit(shapes[1:], triplets=triplets, noise_mm=1.5)
    return truth[:, None] + away, rng.random((landmarks, choices)), prior


def bare(prior):
    return ShapePrior(prior.triplets, prior.mean, prior.covariance)


def energies(labels, candidates, unary, prior, weight, cap_sigmas=np.inf, absent_cost=np.inf):
    nodes = np.arange(len(unary))
    deviation = side_ratios(*np.moveaxis(candidates[nodes, labels][..., prior.triplets, :], -2, 0)) - prior.mean
    squares = np.einsum("...ti,tij,...tj->...t", deviation, np.linalg.inv(prior.covariance), deviation)
    neutral = 2 * (1 - np.exp(-(cap_sigmas**2) / 2))
    squares = np.where((labels[..., prior.triplets] < 0).any(-1), neutral, squares.clip(max=cap_sigmas**2))
    return np.where(labels < 0, absent_cost, unary[nodes, labels]).sum(-1) + weight / 2 * squares.sum(-1)


@pytest.mark.parametrize("options", [{}, {"cap_sigmas": 2.0}, {"absent_cost": np.linspace(-3, 2, 6)}])
@pytest.mark.parametrize("seed", range(8))
def test_small_problems_against_brute_force(seed, options):
    candidates, unary, prior = scene(seed, 6, 4, 12)
    candidates[:2, 3] += 30
    candidates[2:5, 0] = 0  # landmarks may share a candidate
    unary[5, 1] = np.inf
    terms = candidates, unary - 2, bare(prior), 0.05
    best = energies(np.array(list(product(range(-1, 4), repeat=6))), *terms, **options).min()
    exact, paper = (match(*terms, **options, method=method) for method in ("ascent", "subgradient"))
    assert [exact.energy, exact.lower_bound] == pytest.approx([best, best])
    assert paper.lower_bound <= best + 1e-9
    for found in (exact, paper):
        assert found.energy == pytest.approx(energies(found.labels, *terms, **options))


@pytest.mark.parametrize("seed", range(6))
def test_min_marginals_equal_those_of_the_full_table(seed):
    candidates, unary, prior = scene(seed, 3, 9)
    rng, outgoing = np.random.default_rng(seed), np.empty(30)
    incoming = np.where(rng.random((3, 10)) < 0.3, np.inf, rng.normal(0, 3, (3, 10)))
    labels = np.array(list(product([*range(9), -1], repeat=3)))
    table = energies(labels, candidates, 0 * unary, prior, 0.1, 15, 0) + incoming[np.arange(3), labels].sum(1)
    Triplets.build(candidates, prior, 0.1, 15).min_marginals(0, incoming.ravel(), outgoing)
    expected = [table.reshape(10, 10, 10).min(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    assert outgoing == pytest.approx(np.ravel(expected), rel=5e-3, abs=0.02)
    assert (outgoing <= np.ravel(expected) + 1e-12).all()


@pytest.mark.parametrize("options", [{}, {"effort": 0.1}, {"method": "subgradient", "effort": 0.3}])
@pytest.mark.parametrize("seed", range(3))
def test_the_shape_is_found_among_decoys(seed, options):
    candidates, unary, prior = scene(seed)
    found = match(candidates, unary, prior, prior.weight(3), **options)
    assert (found.labels == 7).all()
    assert found.lower_bound <= found.energy


def test_pruning_proves_a_large_problem():
    candidates, unary, prior = scene(0)
    found = match(candidates, unary, bare(prior), prior.weight(3), effort=3)
    assert found.lower_bound == pytest.approx(found.energy)


@pytest.mark.parametrize("fitted", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_landmarks_without_a_true_candidate_are_absent(seed, fitted):
    candidates, unary, prior = scene(seed)
    unary[:3, 7] = unary[3] = np.inf
    candidates[3] = np.nan
    prior, effort = (prior, 0.25) if fitted else (bare(prior), 4)  # without a mean shape every start is random
    found = match(candidates, unary, prior, prior.weight(3), cap_sigmas=5, absent_cost=4, effort=effort)
    assert found.labels.tolist() == [-1] * 4 + [7] * 26


@pytest.mark.parametrize("options", [{}, {"effort": 0.25, "cap_sigmas": 5, "absent_cost": 6}])
@pytest.mark.parametrize("seed", range(3))
def test_handedness_prefers_the_true_shape_to_a_cheaper_mirror_image(seed, options):
    candidates, unary, prior = scene(seed)
    candidates[:, 0], unary[:, 0] = candidates[:, 7] * [-1, 1, 1] + 200, 0
    terms = candidates, unary, prior, prior.weight(3)
    assert (match(*terms, handed=True, **options).labels == 7).all()
    assert (match(*terms).labels == 0).all()


def test_a_mirror_image_alone_has_infinite_energy():
    candidates, unary, prior = scene(0, choices=1)
    assert match(-candidates, unary, prior, handed=True).energy == np.inf


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidates": np.zeros((4, 3, 2))}, "candidates"),
        ({"candidates": np.full((4, 3, 3), np.nan)}, "candidates"),
        ({"candidates": np.zeros((3, 3, 3)), "unary": np.zeros((3, 3))}, "for 4 landmarks"),
        ({"unary": np.zeros((4, 2))}, "unary"),
        ({"unary": np.full((4, 3), np.inf)}, "no candidate"),
        ({"weight": -1}, "weight"),
        ({"cap_sigmas": 0}, "cap_sigmas"),
        ({"absent_cost": [1, 2]}, "absent_cost"),
        ({"handed": True}, "handedness"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    candidates, unary, prior = scene(0, 4, 3)
    with pytest.raises(InputError, match=message):
        match(**{"candidates": candidates, "unary": unary, "prior": bare(prior)} | changes)
