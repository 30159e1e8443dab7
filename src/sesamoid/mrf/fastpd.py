"""The kernels of Fast-PD (Komodakis, Tziritas and Paragios 2007), in 64-bit integers.

The dual is `balance[label, edge]`, which adds to the label's `height` at the edge's first node and takes from it at the
second. An edge's cost always equals the balance of its first node's label less that of its second's, so the heights of
the current labels sum to the energy. A move offers one label to every node. Its flow is kept in that label's balances,
so the next offer of the label starts from a nearly solved network.
"""

import numpy as np

from sesamoid.compute import kernel
from sesamoid.mrf.arguments import Array
from sesamoid.mrf.maxflow import FREE, Graph, max_flow

# Rounding alone breaks the triangle inequality by up to this much.
_ROUNDING = 4


@kernel
def _overcharge(tail: Array, capacity: Array, excess: Array, flow: Array) -> None:
    """Raise to zero the capacities that a broken triangle inequality made negative.

    One end of such an edge must be overcharged for moving alone. It is the one with less to gain, so that the node
    with the most to gain is charged exactly, and a move is found whenever changing one node would help.
    """
    gain = excess.copy()
    for arc in range(len(tail)):
        gain[tail[arc]] -= capacity[arc]
    for edge in range(len(flow)):
        p, q, lack = tail[2 * edge], tail[2 * edge + 1], -capacity[2 * edge + 1]
        if lack > 0:
            capacity[2 * edge + 1] = 0
            if gain[q] > gain[p] or (gain[q] == gain[p] and q < p):
                flow[edge] += lack
                excess[p] -= lack
                excess[q] += lack


@kernel
def run_moves(
    graph: Graph, weights: Array, distance: Array, labels: Array, balance: Array, height: Array, moves: int
) -> None:
    """Offer the labels in turn until none is taken or `moves` are made. `height` comes in as the unary costs."""
    tail, first, arc, head = graph
    choices, nodes = height.shape
    edges = len(weights)
    held = np.empty(2 * edges, np.int64)  # by arc: the balance of its tail's label
    capacity = np.empty(2 * edges, np.int64)
    level = np.empty(nodes, np.int64)  # the height of each node's label
    excess = np.empty(nodes, np.int64)
    link = np.empty(nodes, np.int32)
    for edge in range(edges):
        a, b = labels[tail[2 * edge]], labels[tail[2 * edge + 1]]
        held[2 * edge] = balance[a, edge]
        held[2 * edge + 1] = balance[b, edge] = balance[a, edge] - np.int64(weights[edge] * distance[a, b])
    for label in range(choices):
        for edge in range(edges):
            if balance[label, edge]:
                height[label, tail[2 * edge]] += balance[label, edge]
                height[label, tail[2 * edge + 1]] -= balance[label, edge]
    for node in range(nodes):
        level[node] = height[labels[node], node]

    settled = 0
    for move in range(moves):
        label = move % choices
        flow, offered = balance[label], height[label]
        for node in range(nodes):
            excess[node] = level[node] - offered[node]
        # Bring each balance into the range in which neither end is overcharged for moving alone.
        metric = True
        for edge in range(edges):
            p, q = tail[2 * edge], tail[2 * edge + 1]
            high = held[2 * edge + 1] + np.int64(weights[edge] * distance[label, labels[q]])
            low = held[2 * edge] - np.int64(weights[edge] * distance[labels[p], label])
            low = high if low - _ROUNDING <= high < low else low
            metric &= low <= high
            value = min(max(flow[edge], low), high)
            excess[p] -= value - flow[edge]
            excess[q] += value - flow[edge]
            capacity[2 * edge], capacity[2 * edge + 1] = high - value, value - low
            flow[edge] = high
        if not metric:
            _overcharge(tail, capacity, excess, flow)

        max_flow(graph, capacity, excess, link)

        for edge in range(edges):
            flow[edge] -= capacity[2 * edge]
        settled += 1
        for node in range(nodes):
            offered[node] = level[node] - excess[node]
        for node in range(nodes):
            if link[node] == FREE:
                continue
            labels[node], settled = label, 0
            for slot in range(first[node], first[node + 1]):
                out, other = arc[slot], head[slot]
                edge = out >> 1
                if link[other] == FREE:  # take back any overcharge
                    sign = -1 if out & 1 else 1
                    apart = distance[labels[other], label] if out & 1 else distance[label, labels[other]]
                    change = sign * (held[out ^ 1] - flow[edge]) + np.int64(weights[edge] * apart)
                    flow[edge] += sign * change
                    offered[node] += change
                    offered[other] -= change
                held[out] = flow[edge]
            level[node] = offered[node]
        if settled == choices:
            break
