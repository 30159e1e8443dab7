"""Time the MRF solvers: Fast-PD beside gco, or the factor solvers on a folder of UAI files.

python benchmarks/solvers.py --peers PYTHON | --uai FOLDER

The folder holds `*.uai.gz` and an `optima.csv` with the columns file, optimum and lp_bound.
"""

import argparse
import csv
import gzip
import tempfile
import time
from itertools import islice, product
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from timing import run

from sesamoid.mrf import solve_factors, solve_pairwise


def timed(function, *arguments, repeats=1, **options):
    """Return the result and the least CPU time, in milliseconds."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        times.append(1000 * (time.process_time() - start))
    return result, min(times)


def grid_problem(shape, steps, stiffness):
    """Recover a smooth displacement field from noisy costs, with a cube of `steps` cubed labels."""
    rng = np.random.default_rng(0)
    moves = np.array(sorted(product(np.linspace(-1, 1, steps), repeat=3), key=np.linalg.norm))
    field = gaussian_filter(rng.normal(size=(*shape, 3)), (3, 3, 3, 0)).reshape(-1, 1, 3)
    misfit = np.square(moves - 0.5 * field / field.std()).sum(axis=2)
    unary = 1000 * rng.random((len(field), 1)) * misfit.clip(max=2) + rng.uniform(0, 500, misfit.shape)
    nodes = np.arange(len(field)).reshape(shape)
    edges = [np.stack([lines[:-1], lines[1:]], axis=-1) for lines in (nodes.swapaxes(0, axis) for axis in range(3))]
    distance = np.ceil(stiffness * np.linalg.norm(moves[:, None] - moves, axis=2).clip(max=1))
    return [part.astype(np.int32) for part in (unary, np.vstack([e.reshape(-1, 2) for e in edges]), distance)]


def gco(python, problem):
    """Return the energy and milliseconds of gco, which runs in the peers' environment."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "problem.npz"), *problem)
        return map(float, run(python, Path(__file__).with_name("peer_gco.py"), f"{folder}/problem.npz").output.split())


def pairwise(python):
    print("nodes labels stiffness  ours ms   gco ms  speed-up  energy over gco's")
    for steps, stiffness in product((3, 5), (100, 400)):
        problem = grid_problem((24, 24, 12), steps, stiffness)
        ours, our_ms = timed(solve_pairwise, *problem, repeats=3)
        theirs, their_ms = gco(python, problem)
        print(
            f"{len(problem[0]):5} {steps**3:6} {stiffness:9} {our_ms:8.0f} {their_ms:8.0f} {their_ms / our_ms:9.1f}"
            f"  {ours.energy / theirs - 1:+.3%}"
        )


def read_uai(path):
    """Return the sizes, scopes and cost tables of a gzipped UAI model."""
    words = iter(gzip.decompress(path.read_bytes()).split()[1:])

    def counted(kind):
        return np.array([kind(word) for word in islice(words, int(next(words)))], kind)

    sizes = counted(int)
    scopes = [counted(int) for _ in range(int(next(words)))]
    with np.errstate(divide="ignore"):
        return sizes, scopes, [-np.log(counted(float)).reshape(sizes[scope]) for scope in scopes]


def factors(folder):
    print(
        f"{'problem':26} {'LP gap':>9}" + f" | {'above':>9} {'bound gap':>9} {'ms':>6}" * 2, " (ascent | subgradient)"
    )
    for row in csv.DictReader((folder / "optima.csv").read_text().splitlines()):
        problem, optimum = read_uai(folder / row["file"]), float(row["optimum"])
        line = f"{row['file']:26} {optimum - float(row['lp_bound'] or 'nan'):9.4f}"
        for method in ("ascent", "subgradient"):
            found, ms = timed(solve_factors, *problem, method=method)
            line += f" | {found.energy - optimum:9.4f} {optimum - found.lower_bound:9.4f} {ms:6.0f}"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--peers", metavar="PYTHON", help="that of an environment with benchmarks/peers.txt installed")
    choice.add_argument("--uai", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    factors(options.uai) if options.uai else pairwise(options.peers)
