"""Solve one pairwise problem by gco's alpha-expansion, and print its energy and least CPU milliseconds.

python benchmarks/peer_gco.py PROBLEM.npz
"""

import sys
import time

import numpy as np
from bkgco import GCO

unary, edges, distance = np.load(sys.argv[1]).values()
times = []
for _ in range(2):
    start = time.process_time()
    with GCO(*unary.shape) as solver:
        solver.set_data_cost(unary).set_smooth_cost(distance).set_neighbors(edges)
        energy = solver.expansion()
    times.append(1000 * (time.process_time() - start))
print(energy, min(times))
