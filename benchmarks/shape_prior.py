"""Try the shape prior on real landmarks, leaving one set out and hiding it among decoys.

python benchmarks/shape_prior.py FOLDER

The folder holds one `.fcsv` file of corresponding points for each subject. The candidates are simulated: a few round
each true point, the rest in clusters elsewhere, with costs that say nothing about which is which.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from sesamoid.io import read_landmarks
from sesamoid.landmarks import ShapePrior, match

CLUSTERS, PER_CLUSTER = 10, 5
JITTER_MM, FOUND_MM = 1.0, 5.0
ROBUST = {"cap_sigmas": 5.0, "absent_cost": 6.0, "handed": True}
# Name, training sets (None for all the others), triplets, share of landmarks without a true candidate, options.
TRIALS = [
    ("plain", None, 300, 0, {}),
    ("handed", None, 300, 0, {"handed": True}),
    ("robust", None, 300, 0, ROBUST),
    ("robust, 100 triplets", None, 100, 0, ROBUST),
    ("robust, all triplets", None, "all", 0, ROBUST),
    ("robust, 5 training sets", 5, 300, 0, ROBUST),
    ("robust, 1 training set", 1, 300, 0, ROBUST),
    ("handed, a quarter missing", None, 300, 0.25, {"handed": True}),
    ("robust, a quarter missing", None, 300, 0.25, ROBUST),
]


def hide(shape, missing, rng):
    """Return the shape in a random pose, its candidates, and which landmarks have no true one.

    One cluster of decoys forms the shape's mirror image, across the plane between left and right.
    """
    shape = shape - shape.mean(axis=0)
    centres = shape[:, None] + rng.normal(0, 20, (len(shape), CLUSTERS, 3))
    lost = rng.permutation(len(shape)) < missing * len(shape)
    centres[~lost, 0], centres[~lost, 1] = shape[~lost], shape[~lost] * [-1, 1, 1]
    candidates = rng.permuted(np.tile(np.arange(CLUSTERS).repeat(PER_CLUSTER), (len(shape), 1)), axis=1)
    candidates = np.take_along_axis(centres, candidates[..., None], axis=1)
    pose = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return shape @ pose, (candidates + rng.normal(0, JITTER_MM, candidates.shape)) @ pose, lost


def leave_one_out(shapes, training, triplets, missing, options, effort):
    """Return for each set the shares found, wrong and rightly absent, the mean error, and the milliseconds."""
    rows = []
    for index, shape in enumerate(shapes):
        rng = np.random.default_rng(index)
        prior = ShapePrior.fit(np.roll(shapes, -index, axis=0)[1:][:training], triplets=triplets)
        truth, candidates, lost = hide(shape, missing, rng)
        unary, start = rng.random(candidates.shape[:2]), time.process_time()
        labels = match(candidates, unary, prior, prior.weight(2), effort=effort, **options).labels
        ms = 1000 * (time.process_time() - start)
        error, seen = np.linalg.norm(candidates[np.arange(len(truth)), labels] - truth, axis=1), labels >= 0
        found, absent = seen & (error < FOUND_MM), (~seen & lost).sum() / max(1, lost.sum())
        rows.append((found[~lost].mean(), (seen & ~found).mean(), absent, error[seen].mean(), ms))
    return np.array(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", type=float, default=0.25)
    given = parser.parse_args()
    shapes = np.array([read_landmarks(path).points_mm for path in sorted(given.folder.glob("*.fcsv"))])
    print(f"{'':26}  found  worst  wrong  absent  error mm  median ms")
    for name, *trial in TRIALS:
        found, wrong, absent, error, ms = leave_one_out(shapes, *trial, given.effort).T
        print(
            f"{name:26} {found.mean():6.1%} {found.min():6.1%} {wrong.mean():6.1%} {absent.mean():7.1%}"
            f" {error.mean():9.2f} {np.median(ms):10.0f}",
            flush=True,
        )
