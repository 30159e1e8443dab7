"""Training samples: scans taken as far as label fusion, with the labels to learn if there are any."""

from dataclasses import dataclass

import numpy as np

from sesamoid.atlas.example import Example
from sesamoid.atlas.working import WorkingImage
from sesamoid.geometry import BoolArray, FloatArray, Grid, IntArray, Points
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.votes import PackedVotes
from sesamoid.refine.region import Region

_CENTRES, _CENTRES_AMID_ERRORS = 2000, 1400


@dataclass(frozen=True, eq=False)
class Sample:
    """A `region` of a scan with its `prior`, and points in its anatomy to centre patches on.

    `whole` is all of the scan, for a network that is to stand by itself. `truth` is None where the teacher is to
    give it.
    """

    region: Region
    prior: PackedVotes
    centres_mm: Points
    whole: WorkingImage | None
    truth: Example | None


def centres_in(labels: IntArray, grid: Grid) -> Points:
    """Return points among labelled voxels, or anywhere if there are none. Small labels get more than their share."""
    flat = np.flatnonzero(labels) if labels.any() else np.arange(labels.size)
    present = labels.ravel()[flat]
    return _drawn(flat, np.bincount(present)[present] ** -0.5, grid, _CENTRES)


def centres_amid(wrong: BoolArray, grid: Grid) -> Points:
    """Return points among the voxels that fusion got wrong, mostly where many lie together, as in a lesion."""
    from scipy import ndimage

    flat = np.flatnonzero(wrong)
    if not len(flat):
        return np.zeros((0, 3))
    crowding = ndimage.uniform_filter(wrong, np.where(thick_axes(grid.spacing_mm), 1, 3), np.float32).ravel()[flat]
    return _drawn(flat, crowding.astype(float) ** 3, grid, _CENTRES_AMID_ERRORS)


def _drawn(flat: IntArray, weights: FloatArray, grid: Grid, count: int) -> Points:
    chosen = np.random.default_rng(0).choice(flat, count, p=weights / weights.sum())
    return grid.to_world(np.stack(np.unravel_index(chosen, grid.shape), axis=1))
