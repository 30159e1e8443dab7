"""Taking out the bias that the Dice loss leaves: wherever a network is unsure, that loss pays it to draw too much."""

import numpy as np
from numpy.typing import NDArray

from sesamoid.network.weights import Array

_NEWTON_STEPS, _LONGEST_STEP = 8, 1.0
_RESTRAINT = 5.0  # voxels that pull each offset towards 0, so that a class which is hardly seen stays as it is
_SETTLED = 0.9999  # no offset would change a voxel that is this sure


def class_offsets(probabilities: Array, truth: NDArray[np.uint8], start: Array) -> Array:
    """Return what to add to each class's scores so that the classes get their true volumes.

    `probabilities` (class, voxel) came from scores that had `start` added. The offsets minimise the cross-entropy with
    the `truth` (voxel).
    """
    unsettled = probabilities.max(axis=0) < _SETTLED
    found, counts = probabilities[:, unsettled].astype(float), np.bincount(truth[unsettled], minlength=len(start))
    offsets = start.astype(float)
    for _ in range(_NEWTON_STEPS):
        shares = found * np.exp(offsets - start)[:, None]
        shares /= shares.sum(axis=0)
        volumes = shares.sum(axis=1)
        hessian = np.diag(volumes + _RESTRAINT) - np.einsum("av,bv->ab", shares, shares)
        step = np.linalg.solve(hessian, counts - volumes - _RESTRAINT * offsets)
        offsets += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
    return offsets.astype(np.float32)
