"""Factors whose costs are written out in full."""

from typing import NamedTuple

import numpy as np

from sesamoid.compute import kernel
from sesamoid.mrf.arguments import Array


class Tables(NamedTuple):
    """One table for each factor, flattened in C order. Slots are numbered as in the factor graph."""

    costs: Array
    first_cost: Array  # by factor
    first_slot: Array  # by factor
    node: Array  # by slot
    size: Array  # by slot

    @kernel
    def add_costs(self, factor: int, position: int, labels: Array, out: Array) -> None:
        first = self.first_slot[factor]
        entry, stride, step = self.first_cost[factor], 1, 0
        for slot in range(self.first_slot[factor + 1] - 1, first - 1, -1):
            if slot == first + position:
                step = stride
            else:
                entry += stride * labels[self.node[slot]]
            stride *= self.size[slot]
        for label in range(self.size[first + position]):
            out[label] += self.costs[entry + label * step]

    @kernel
    def min_marginals(self, factor: int, incoming: Array, outgoing: Array) -> None:
        first = self.first_slot[factor]
        order = self.first_slot[factor + 1] - first
        start, at = np.zeros(order + 1, np.int64), np.empty(order, np.int64)
        for k in range(order):
            at[k], start[k + 1] = start[k], start[k] + self.size[first + k]
        for message in range(start[order]):
            outgoing[message] = np.inf
        for entry in range(self.first_cost[factor], self.first_cost[factor + 1]):
            total = self.costs[entry]
            for k in range(order):
                total += incoming[at[k]]
            for k in range(order):
                outgoing[at[k]] = min(outgoing[at[k]], total)
            for k in range(order - 1, -1, -1):
                at[k] += 1
                if at[k] < start[k + 1]:
                    break
                at[k] = start[k]
