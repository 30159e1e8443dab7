"""Feature volumes that a detector probes at offsets round each voxel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sesamoid.atlas.scan import Scan
from sesamoid.geometry import FloatArray, Grid, IntArray, Points
from sesamoid.geometry.filters import blur, resize
from sesamoid.registration.similarity import compressed, local_contrast

_NEAR_WINDOW, _FAR_WINDOW, _FAR_BLUR = 4.0, 10.0, 1.3  # sigmas, in canvas voxels
CONTEXT_LAYERS = 3


def context_layers(volume: FloatArray, grid: Grid) -> FloatArray:
    """Return for each channel its local contrast, its blurred contrast in a wider window, and how busy it is."""
    volume = compressed(volume)
    smooth = blur(volume, _FAR_BLUR)
    busy = np.sqrt(blur(np.square(volume - smooth), _FAR_BLUR))
    wide = local_contrast(np.concatenate([smooth, 3 * busy]), grid, _FAR_WINDOW)
    return np.concatenate([local_contrast(volume, grid, _NEAR_WINDOW), wide])


@dataclass(frozen=True, eq=False)
class Canvas:
    """Features (layer, i, j, k) on cubic voxels, padded with zeros so that no probe need check where it lands."""

    padded: FloatArray
    grid: Grid
    pad: int

    @classmethod
    def of(cls, scan: Scan, spacing_mm: float, pad: int, layers: Callable[[FloatArray, Grid], FloatArray]) -> Canvas:
        grid = scan.grid.with_spacing(spacing_mm)
        features = layers(np.clip(resize(scan.volume, grid.shape), 0, 2), grid)
        return cls(np.pad(features, [(0, 0)] + [(pad, pad)] * 3), grid, pad)

    @property
    def strides(self) -> IntArray:
        return np.array(self.padded.strides) // self.padded.itemsize

    def bases(self, voxels: IntArray) -> IntArray:
        """Return where voxels (n, 3) of the grid lie in the flattened features."""
        return (voxels + self.pad) @ self.strides[1:]

    def offsets(self, layers: IntArray, offsets_mm: Points) -> IntArray:
        """Return how far along the flattened features each probe lies from its voxel."""
        steps = np.rint(offsets_mm @ self.grid.world_to_index[:3, :3].T).astype(np.int64)
        return np.asarray(layers * self.strides[0] + np.clip(steps, -self.pad, self.pad) @ self.strides[1:])
