"""What a moving scan is matched against, at one resolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sesamoid.geometry import FloatArray, Grid

# The coarsest level is about this many voxels across: fewer show no anatomy, more capture too little.
_COARSEST_VOXELS = 14
CAP = 4.0
"""No voxel's channel costs more than this, so that what has no counterpart cannot drag the match."""


@dataclass(frozen=True, eq=False)
class Level:
    """Features `mean` and their `weight`, both (channel, i, j, k). A voxel costs `weight * (moving - mean)^2`.

    With `weight = 1 / (2 variance)` that is the Gaussian matching cost of Glocker et al. 2007, less its constant term.
    """

    grid: Grid
    mean: FloatArray
    weight: FloatArray

    def __post_init__(self) -> None:
        if not self.mean.shape == self.weight.shape == (len(self.mean), *self.grid.shape):
            raise ValueError("a level's arrays must fit its grid")

    @cached_property
    def slopes(self) -> FloatArray:
        """The mean's change per millimetre along each axis of the world: (3, channel, i, j, k)."""
        edged = np.pad(self.mean, [(0, 0)] + [(1, 1)] * 3, mode="edge")
        steps = np.array(np.gradient(edged, axis=(1, 2, 3)))[..., 1:-1, 1:-1, 1:-1]
        return np.einsum("ab,acijk->bcijk", self.grid.world_to_index[:3, :3].astype(np.float32), steps)


def affordable(grids: Sequence[Grid], most_voxels: int) -> list[Grid]:
    """Return a pyramid without its grids of over `most_voxels`, but always with the coarsest."""
    return [grids[0], *(grid for grid in grids[1:] if grid.size <= most_voxels)]


def pyramid(grid: Grid) -> list[Grid]:
    """Return grids over one box from coarse to `grid` itself, each twice as fine. Thick slices stay until outgrown."""
    extent_mm = np.sort(grid.shape * grid.spacing_mm)[1]
    finest_mm = grid.spacing_mm.min()
    halvings = max(int(np.log2(extent_mm / finest_mm / _COARSEST_VOXELS)), 0)
    return [grid.coarsened(finest_mm * 2**count) for count in range(halvings, -1, -1)]
