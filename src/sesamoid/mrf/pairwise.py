"""Pairwise MRFs in which every edge charges a multiple of one distance between labels."""

import math
import sys
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sesamoid.errors import InputError
from sesamoid.mrf import arguments
from sesamoid.mrf.arguments import Array
from sesamoid.mrf.fastpd import run_moves
from sesamoid.mrf.maxflow import Graph

# Costs become integers of this many bits: as fine as a float64, with room in 64 bits for the sums.
_BITS = 52
# A unary cost this many times what a node's edges can ever charge loses anyway. Cutting it there lets it be infinite.
_HOPELESS = 16


@dataclass(frozen=True, eq=False)
class PairwiseSolution:
    """A label for each node and the energy of them all, with the dual that a warm start takes up."""

    labels: Array
    energy: float
    balance: Array = field(repr=False)


def solve_pairwise(
    unary: ArrayLike,
    edges: ArrayLike,
    distance: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    start: PairwiseSolution | None = None,
    max_cycles: int | None = None,
) -> PairwiseSolution:
    """Minimise the sum of `unary[p, x[p]]` over nodes and `weights[e] * distance[x[p], x[q]]` over edges, by Fast-PD.

    `unary` is (nodes, labels) and may hold plus infinity, `edges` is (edges, 2) and `distance` is (labels, labels).
    If the distance is a metric, no expansion move improves the result; with any other, no change of one label does.
    The search begins at label 0, or at `start`, the solution of a similar problem of the same shape. It cycles over
    the labels until nothing changes, or `max_cycles` times. Integer costs give an exact integer energy.
    """
    unary = arguments.costs("unary", unary, (None, None))
    nodes, choices = unary.shape
    if choices == 0 or not (unary.min(axis=1) < np.inf).all():
        raise InputError("unary must give every node at least one label of finite cost.")
    edges = arguments.indices("edges", edges, (None, 2), nodes)
    distance = arguments.finite("distance", distance, (choices, choices))
    weights = np.ones(len(edges), int) if weights is None else arguments.finite("weights", weights, (len(edges),))
    moves = min(arguments.count("max_cycles", max_cycles, sys.maxsize) * choices, sys.maxsize)
    if start is not None and not isinstance(start, PairwiseSolution):
        raise InputError(f"start must be a result of solve_pairwise, got {type(start).__name__}.")

    labels, balance = _search(unary, edges, distance, weights.astype(float), start, moves)
    chosen, apart = unary[np.arange(nodes), labels], distance[labels[edges[:, 0]], labels[edges[:, 1]]]
    return PairwiseSolution(labels, _dot(chosen, np.ones(nodes, int)) + _dot(apart, weights), balance)


def _search(
    unary: Array, edges: Array, distance: Array, weights: Array, start: PairwiseSolution | None, moves: int
) -> tuple[Array, Array]:
    """Restate the problem in integers with a zero diagonal, and return its labels and balances."""
    nodes, choices = unary.shape
    unary = arguments.above(unary, unary.min(axis=1, keepdims=True))
    distance = arguments.above(distance, distance.min())
    half = distance.diagonal() / 2
    if half.any():  # what an edge charges for equal labels goes to its two nodes
        unary += np.outer(np.bincount(edges.ravel(), weights.repeat(2), nodes), half)
        unary -= unary.min(axis=1, keepdims=True)
        distance = distance - half[:, None] - half

    labels, balance = np.zeros(nodes, np.uint32), np.zeros((choices, len(edges)), np.int64)
    if start is not None:
        labels[:] = arguments.indices("start.labels", start.labels, (nodes,), choices)
        balance[:] = arguments.numbers("start.balance", start.balance, balance.shape)
    reach = np.abs(distance).max() * np.bincount(edges.ravel(), np.abs(weights).repeat(2)).max(initial=0)
    if reach == 0:
        return unary.argmin(axis=1), balance

    # A power of two, so that whole-number costs stay exact.
    shift = _BITS - math.frexp(_HOPELESS * reach)[1]
    np.minimum(unary, _HOPELESS * reach, out=unary)
    height = np.ldexp(unary, shift, out=unary).T.astype(np.int64, order="C")
    run_moves(Graph.from_edges(edges, nodes), weights, np.ldexp(distance, shift), labels, balance, height, moves)
    return labels.astype(np.int64), balance


def _dot(values: Array, weights: Array) -> float:
    """Return the weighted sum, without rounding or overflow if both are integers."""
    if "f" in (values.dtype.kind, weights.dtype.kind):
        return float(np.multiply(values, weights, dtype=float).sum())
    return np.dot(values.astype(object), weights.astype(object))
