"""The default solver: dual ascent and pruning, then branch and bound on what is left, under a tighter relaxation."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from sesamoid.mrf.arguments import Array
from sesamoid.mrf.descent import Incumbent
from sesamoid.mrf.dual import Dual
from sesamoid.mrf.tightening import tighten

# Sweeps between prunings: few while tables are large and each pruning saves much, more once they are small.
_LARGE_ROUND, _SMALL_ROUND = 2, 8
# Ascent has stalled when a round closes less than this share of the gap. Every branch inherits what the root gains.
_ROOT_STALL, _BRANCH_STALL = 0.002, 0.05
# What a round costs beside its sweeps, in table entries.
_ROUND_OVERHEAD = 20_000
# Open branches each hold a dual; past this many bytes of them the search ends with the bound that it has.
_MAX_OPEN_BYTES = 2**29


@dataclass(frozen=True)
class Budget:
    """How much work may be done, counted in table entries so that results do not depend on the machine."""

    pruning: float  # visited in the full problem
    shortlist: float  # kept for branch and bound
    branching: float  # visited there


def search(incumbent: Incumbent, budget: Budget) -> float:
    """Improve `incumbent` until it is proved optimal or the budget is spent, and return a lower bound."""
    graph, unary, _ = incumbent.problem
    dual, work = Dual.start(incumbent.problem), budget.pruning
    floors = dual.bound + graph.excess(unary)
    while dual.bound < incumbent.target:
        entries = graph.entries(graph.tally(dual.alive)).sum()
        work -= (_LARGE_ROUND + 1) * entries
        if entries <= budget.shortlist or work < 0:
            kept = _shortlist(incumbent, floors, budget.shortlist)
            inside = _branch_and_bound(incumbent, kept, budget.branching)
            return min(incumbent.target, max(dual.bound, floors[~kept].min(initial=inside)))
        floors = dual.ascend(_LARGE_ROUND, incumbent.target)
        incumbent.offer(graph.best(floors))
    return incumbent.target


def _shortlist(incumbent: Incumbent, floors: Array, entries: float) -> Array:
    """Keep the states that could beat the incumbent or, if their tables would be too large, those that suit it best."""
    graph = incumbent.problem.graph
    order = np.lexsort((floors, incumbent.regret()))
    order = order[floors[order] < incumbent.target]

    def first(count: int) -> Array:
        kept = np.zeros(len(floors), bool)
        kept[order[:count]] = kept[graph.first_state[:-1] + incumbent.labels] = True
        return kept

    counts = range(1, len(order) + 1)
    return first(bisect_right(counts, entries, key=lambda count: graph.entries(graph.tally(first(count))).sum()))


def _branch_and_bound(incumbent: Incumbent, kept: Array, work: float) -> float:
    """Search the `kept` states depth first, and return a bound on those of their labellings that are left unseen."""
    tight = tighten(incumbent.problem, kept, incumbent.target)
    graph, nodes = tight.graph, len(incumbent.labels)
    to_state, first_state = np.flatnonzero(kept), incumbent.problem.graph.first_state[:-1]
    branches, stall = [Dual.start(tight)], _ROOT_STALL
    while branches and work > 0 and len(branches) * branches[0].messages.nbytes < _MAX_OPEN_BYTES:
        dual = branches[-1]
        before = dual.bound
        if before >= incumbent.target:
            branches.pop()
            continue
        floors = dual.ascend(_SMALL_ROUND, incumbent.target)
        work -= (_SMALL_ROUND + 1) * tight.factors.first_row[-1] + _ROUND_OVERHEAD
        best = (graph.first_state[:-1] + graph.best(floors))[:nodes]
        incumbent.offer(to_state[best] - first_state)
        if dual.bound >= incumbent.target or dual.bound - before > stall * min(incumbent.target - before, before):
            continue

        # Split on the node whose second label comes closest to its best: it takes the best, or any other.
        branches.pop()
        stall = _BRANCH_STALL
        margins = np.where(dual.alive, graph.excess(floors), np.inf)[: len(to_state)]
        margins[best] = np.inf
        if margins.min() < np.inf:
            node = np.searchsorted(graph.first_state, margins.argmin(), side="right") - 1
            states = np.arange(graph.first_state[node], graph.first_state[node + 1])
            branches += [dual.without(best[node]), dual.without(states[states != best[node]])]
    return min((dual.bound for dual in branches), default=np.inf)
