"""A cubic B-spline control grid over a box of voxels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sesamoid.geometry import FloatArray, IntArray
from sesamoid.geometry.filters import Band, separable


def _basis(size: int, step: float, positions: FloatArray) -> FloatArray:
    """Return the weight (position, control point) of points `step` apart, centred on an axis of `size` voxels."""
    count = int(np.ceil((size - 1) / step)) + 1
    knots = np.arange(-2, count + 2)
    t = np.abs((positions[:, None] - (size - 1) / 2) / step + (count - 1) / 2 - knots)
    weights = np.where(t < 1, 2 / 3 - t**2 + t**3 / 2, np.maximum(2 - t, 0) ** 3 / 6)
    return np.add.reduceat(weights, np.r_[0, 3 : count + 2], axis=1)  # points beyond the box follow the outermost


@lru_cache(maxsize=256)
def _projection(size: int, step: float, pad: int) -> Band:
    return Band.of(np.pad(_basis(size, step, np.arange(size, dtype=float)).T / step, ((0, 0), (pad, pad))))


@lru_cache(maxsize=256)
def _interpolation(size: int, step: float, new_size: int) -> Band:
    return Band.of(_basis(size, step, (np.arange(new_size) + 0.5) * size / new_size - 0.5))


@dataclass(frozen=True)
class ControlGrid:
    """Control points `steps` voxels apart over a volume of `volume_shape`."""

    volume_shape: tuple[int, ...]
    steps: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(_projection(*axis, 0).first) for axis in zip(self.volume_shape, self.steps, strict=True))

    def edges(self) -> IntArray:
        """Return the pairs (edges, 2) of neighbouring points."""
        index = np.arange(np.prod(self.shape), dtype=np.int32).reshape(self.shape)
        return np.vstack([np.c_[np.delete(index, -1, a).ravel(), np.delete(index, 0, a).ravel()] for a in range(3)])

    def project(self, costs: FloatArray, pad: tuple[int, ...]) -> FloatArray:
        """Return each point's share of voxel costs (label, i, j, k), padded by `pad`, weighted by its influence."""
        return separable(costs, [_projection(*axis) for axis in zip(self.volume_shape, self.steps, pad, strict=True)])

    def interpolate(self, values: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        """Return the spline with control `values` (channel, ...) on `shape` voxels over the same box."""
        axes = zip(self.volume_shape, self.steps, shape, strict=True)
        return separable(values, [_interpolation(*axis) for axis in axes])
