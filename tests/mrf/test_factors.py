import numpy as np
import pytest

from sesamoid import InputError
from sesamoid.mrf import factors, solve_factors

METHODS = pytest.mark.parametrize("method", ["ascent", "subgradient"])


def problem(seed, forbidden=0.0):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, 8)
    scopes = [rng.permutation(8)[: rng.integers(5)] for _ in range(16)]
    tables = [rng.normal(size=sizes[scope]).round(seed % 3) for scope in scopes]  # rounding makes ties
    return sizes, scopes, [np.where(rng.random(table.shape) < forbidden, np.inf, table) for table in tables]


def every_energy(sizes, scopes, tables):
    labels = np.indices(sizes)
    return sum(table[tuple(labels[scope])] for scope, table in zip(scopes, tables, strict=True))


@pytest.mark.parametrize("forbidden", [0, 0.15])
@pytest.mark.parametrize("seed", range(30))
def test_ascent_proves_the_optimum_of_small_problems(seed, forbidden):
    terms = problem(seed, forbidden)
    energies, found = every_energy(*terms), solve_factors(*terms)
    assert [found.energy, found.lower_bound, energies[tuple(found.labels)]] == pytest.approx(
        [energies.min()] * 3, abs=1e-6
    )


@METHODS
@pytest.mark.parametrize("effort", [1e-7, 1e-4, 0.05])
def test_bounds_hold_when_the_work_runs_out(method, effort, monkeypatch):
    monkeypatch.setattr(factors, "_SHORTLIST", 60)
    for seed in range(30):
        terms = problem(seed, 0.1 * (seed % 2))
        energies, found = every_energy(*terms), solve_factors(*terms, method=method, effort=effort)
        assert found.lower_bound <= energies.min() + 1e-9
        assert found.energy == pytest.approx(energies[tuple(found.labels)])


@pytest.mark.parametrize("seed", range(10))
def test_max_product_solves_a_tree_in_one_step(seed):
    rng = np.random.default_rng(seed)
    sizes, scopes = rng.integers(2, 4, 9), [[2, 0, 1], [3, 2], [4, 5, 1, 6], [7, 4], [8], [5]]
    tables = [rng.integers(-2, 3, sizes[scope]) for scope in scopes]
    found = solve_factors(sizes, scopes, tables, method="subgradient", effort=1e-9)
    assert [found.energy, found.lower_bound] == pytest.approx([every_energy(sizes, scopes, tables).min()] * 2, abs=1e-6)


def test_subgradient_closes_the_gap_on_a_submodular_grid():
    rng, nodes = np.random.default_rng(0), np.arange(16).reshape(4, 4)
    edges = [[row[k], row[k + 1]] for row in (*nodes, *nodes.T) for k in range(3)]
    terms = [2] * 16, edges + [[p] for p in range(16)], [0.6 * (1 - np.eye(2))] * 24 + list(rng.normal(size=(16, 2)))
    found = solve_factors(*terms, method="subgradient")
    assert [found.energy, found.lower_bound] == pytest.approx([every_energy(*terms).min()] * 2, abs=1e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9), (1, -1e9)])
def test_units_do_not_matter(scale, offset):
    sizes, scopes, tables = problem(2)
    energies = every_energy(sizes, scopes, tables)
    found = solve_factors(sizes, scopes, [table * scale + offset for table in tables])
    assert energies[tuple(found.labels)] == pytest.approx(energies.min())


def test_an_impossible_problem_has_an_infinite_bound():
    differ = np.where(np.eye(2), np.inf, 0)
    found = solve_factors([2, 2, 2], [[0, 1], [1, 2], [2, 0]], [differ] * 3)
    assert found.energy == found.lower_bound == np.inf


@METHODS
def test_problems_without_joint_factors(method):
    found = solve_factors([3, 2], [[0], []], [[4, -1, 0], 5], method=method)
    assert (found.labels.tolist(), found.energy, found.lower_bound) == ([1, 0], 4, 4)
    assert solve_factors([], [], [], method=method).energy == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sizes", [2, 0]),
        ("scopes", [[0, 2]]),
        ("scopes", [[1, 1]]),
        ("scopes", []),
        ("tables", [np.zeros((3, 2))]),
        ("tables", [np.full((2, 3), np.nan)]),
        ("tables", [np.full((2, 3), -np.inf)]),
        ("method", "best"),
        ("effort", 0),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(InputError, match=name):
        solve_factors(**{"sizes": [2, 3], "scopes": [[0, 1]], "tables": [np.zeros((2, 3))]} | {name: value})
