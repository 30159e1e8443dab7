"""The best labelling found so far, and the descent that every new one is put through."""

from collections.abc import Callable

import numpy as np

from sesamoid.compute import kernel
from sesamoid.mrf.arguments import Array
from sesamoid.mrf.graph import FactorGraph, Factors, Problem, add_costs

# Energies that differ by less than this share count as equal: far above rounding, far below what matters.
TOLERANCE = 1e-9
# Descent settles in under ten passes; this only stops rounding from making it circle.
_MAX_PASSES = 100


class Incumbent:
    """Keeps the labelling of least energy among those that `allowed` lets through."""

    def __init__(self, problem: Problem, allowed: Callable[[Array], bool] = lambda labels: True) -> None:
        self.problem, self.allowed = problem, allowed
        self.labels = problem.graph.best(problem.unary)
        self.energy = np.inf
        self._seen: set[int] = set()

    @property
    def target(self) -> float:
        """The energy that a labelling must fall below to count as better."""
        return self.energy * (1 - TOLERANCE)

    def offer(self, labels: Array) -> None:
        """Descend from `labels`, and keep the result if it is the best so far."""
        key = hash(tuple(labels.tolist()))
        if key in self._seen:
            return
        self._seen.add(key)
        for passes in (_MAX_PASSES, 0):  # a descent may leave what is allowed
            moved, energy, _ = descend(self.problem, labels, passes)
            if energy >= self.energy:
                return
            if self.allowed(moved):
                self.labels, self.energy = moved, energy
                return

    def regret(self) -> Array:
        """Return for each state what it would cost to give it to its node and change nothing else."""
        return self.problem.graph.excess(descend(self.problem, self.labels, 0)[2])


def descend(problem: Problem, labels: Array, passes: int = _MAX_PASSES) -> tuple[Array, float, Array]:
    """Change one label at a time while that helps (iterated conditional modes).

    Returns the new labels, their energy, and the cost of each state given the other nodes' labels.
    """
    labels, local = labels.astype(np.int64), np.empty(len(problem.unary))
    return labels, _descend(*problem, labels, passes, local), local


@kernel
def _descend(graph: FactorGraph, unary: Array, factors: Factors, labels: Array, passes: int, local: Array) -> float:
    first_state, first_slot, _, first_use, use, node_of, factor_of, _ = graph
    stale = np.ones(len(labels), np.bool_)
    costs = np.empty(len(unary))
    for done in range(passes + 1):
        changed = False
        for node in range(len(labels)):
            if not stale[node]:
                continue
            first, size = first_state[node], first_state[node + 1] - first_state[node]
            for label in range(size):
                costs[label] = unary[first + label]
            for index in range(first_use[node], first_use[node + 1]):
                factor = factor_of[use[index]]
                add_costs(factors, factor, use[index] - first_slot[factor], labels, costs)
            best = labels[node]
            for label in range(size):
                local[first + label] = costs[label]
                if costs[label] < costs[best]:
                    best = label
            if best != labels[node] and done < passes:
                labels[node], changed = best, True
                for index in range(first_use[node], first_use[node + 1]):
                    factor = factor_of[use[index]]
                    for slot in range(first_slot[factor], first_slot[factor + 1]):
                        stale[node_of[slot]] = True
            stale[node] = False
        if not changed:
            break

    energy = 0.0
    for node in range(len(labels)):
        energy += unary[first_state[node] + labels[node]]
    for factor in range(len(first_slot) - 1):
        label = labels[node_of[first_slot[factor]]]
        costs[label] = 0
        add_costs(factors, factor, int(np.int64(0)), labels, costs)  # no literal, which would compile it again
        energy += costs[label]
    return energy
