"""Dual decomposition into factor trees, with max-product and projected subgradient (Wang et al. 2010, section 2.4)."""

from collections import deque

import numpy as np

from sesamoid.compute import kernel
from sesamoid.mrf.arguments import Array
from sesamoid.mrf.descent import Incumbent
from sesamoid.mrf.graph import FactorGraph, Factors, min_marginals, runs

# Steps aim at the incumbent's energy, and are halved after this many that do not raise the bound.
_PATIENCE = 8


def decompose(incumbent: Incumbent, iterations: int) -> float:
    """Push the trees towards agreement, offering `incumbent` their votes, and return the best lower bound."""
    graph, unary, factors = incumbent.problem
    trees, original, order, roots = _factor_trees(graph)
    state = runs(graph.first_state[original], graph.sizes[original])
    copies = np.bincount(state)
    shares = (unary / copies)[state]
    bound, scale, idle = 0.0, 1.0, 0
    for _ in range(iterations):
        chosen = np.zeros(len(state))
        value = _max_product(trees, factors, order, roots, shares.copy(), chosen)
        votes = np.bincount(state, chosen) / copies
        incumbent.offer(graph.best(-votes))
        idle = 0 if value > bound else idle + 1
        bound = max(bound, value)
        direction = chosen - votes[state]  # projected: a state's shares still sum to its unary cost
        if bound >= incumbent.target or not direction.any():
            break
        if idle == _PATIENCE:
            scale, idle = scale / 2, 0
        gap = incumbent.energy - value if incumbent.energy < np.inf else bound or 1.0
        shares += scale * gap / np.square(direction).sum() * direction
    return min(bound, incumbent.target)


def _factor_trees(graph: FactorGraph) -> tuple[FactorGraph, Array, Array, Array]:
    """Grow trees breadth first until each factor lies in one. Each tree has its own copy of its nodes.

    Returns the graph of copies, each copy's node, for each factor the slot that it hangs from (parents first), and the
    copies that are roots.
    """
    node_of, factor_of, first_slot = graph.node.tolist(), graph.factor.tolist(), graph.first_slot.tolist()
    uses = [slots.tolist() for slots in np.split(graph.use, graph.first_use[1:-1])]
    copy_of, placed = np.empty(len(node_of), np.int64), set()
    original: list[int] = []
    order, roots = [], []
    # A node without factors is a tree of its own; every factor that is still free starts another.
    for seed, root in [(None, node) for node, slots in enumerate(uses) if not slots] + list(enumerate(node_of)):
        if seed is not None and factor_of[seed] in placed:
            continue
        roots.append(len(original))
        copy, queue = {root: len(original)}, deque([root])
        original.append(root)
        while queue:
            for slot in uses[queue.popleft()]:
                slots = range(first_slot[factor_of[slot]], first_slot[factor_of[slot] + 1])
                if factor_of[slot] in placed or any(node_of[other] in copy for other in slots if other != slot):
                    continue
                placed.add(factor_of[slot])
                order.append(slot)
                for other in slots:
                    if other != slot:
                        copy[node_of[other]] = len(original)
                        original.append(node_of[other])
                        queue.append(node_of[other])
                    copy_of[other] = copy[node_of[other]]
    trees = FactorGraph.build(graph.sizes[original], np.diff(graph.first_slot), copy_of)
    return trees, np.array(original), np.array(order, np.int64), np.array(roots)


@kernel
def _max_product(trees: FactorGraph, factors: Factors, order: Array, roots: Array, cost: Array, chosen: Array) -> float:
    """Return the sum of the trees' least energies, and mark in `chosen` states that reach them. Uses up `cost`."""
    first_state, first_slot, first_message, _, _, node_of, factor_of, state = trees
    incoming, outgoing = np.empty(len(cost)), np.empty(len(cost))
    for parent in order[::-1]:
        factor = factor_of[parent]
        first = first_message[first_slot[factor]]
        for message in range(first, first_message[first_slot[factor + 1]]):
            incoming[message - first] = cost[state[message]]
        min_marginals(factors, factor, incoming, outgoing)
        for message in range(first_message[parent], first_message[parent + 1]):
            cost[state[message]] = outgoing[message - first]

    value = 0.0
    for root in roots:
        value += _settle(cost, chosen, first_state[root], cost[first_state[root] : first_state[root + 1]])
    for parent in order:
        factor = factor_of[parent]
        first = first_message[first_slot[factor]]
        for slot in range(first_slot[factor], first_slot[factor + 1]):
            if slot != parent:  # one child at a time, so that ties are broken alike
                for message in range(first, first_message[first_slot[factor + 1]]):
                    incoming[message - first] = cost[state[message]]
                min_marginals(factors, factor, incoming, outgoing)
                scores = outgoing[first_message[slot] - first : first_message[slot + 1] - first]
                _settle(cost, chosen, first_state[node_of[slot]], scores)
    return value


@kernel
def _settle(cost: Array, chosen: Array, first: int, scores: Array) -> float:
    """Choose the label of least score for the node whose states begin at `first`, and rule out its others."""
    best = 0
    for label in range(len(scores)):
        if scores[label] < scores[best]:
            best = label
    least = scores[best]
    for label in range(len(scores)):
        cost[first + label] = 0.0 if label == best else np.inf
    chosen[first + best] = 1
    return least
