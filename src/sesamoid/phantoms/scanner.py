"""From tissues to an MR image: partial volume, texture, coil shading and noise."""

import numpy as np
from numpy.typing import ArrayLike

from sesamoid.compute import each
from sesamoid.geometry import BoolArray, FloatArray, Grid, Image, IntArray, affine_of, resample
from sesamoid.phantoms.body import Anatomy, Placement

# Points handled at once: the formulas' temporary arrays stay in the processor's cache.
_BATCH = 1 << 15
# A lattice of points in a voxel, each at its own level along every axis, so that any boundary gives graded shares.
_SUBSAMPLES = ((np.arange(7) * np.array([[2], [3], [1]]) + 3) % 7 - 3).astype(np.float32) / 7


def centred_grid(shape: ArrayLike, spacing_mm: ArrayLike) -> Grid:
    """Return an axial grid centred on the origin."""
    shape, spacing_mm = np.rint(shape), np.asarray(spacing_mm)
    return Grid(tuple(shape), affine_of(np.diag(spacing_mm), -spacing_mm * (shape - 1) / 2))


def render(anatomy: Anatomy, placement: Placement, grid: Grid, properties: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the tissue at each voxel's centre, and each row of `properties` (rows, tissues) averaged over it."""

    def tissues_at(voxels: IntArray, offset: FloatArray) -> IntArray:
        def batch(start: int) -> IntArray:
            return anatomy(placement.to_limb(voxels[:, start : start + _BATCH] + offset[:, None], grid.affine))

        return np.concatenate(each(batch, range(0, voxels.shape[1], _BATCH)))

    voxels = np.indices(grid.shape, np.int16).reshape(3, -1)
    tissues = tissues_at(voxels, _SUBSAMPLES[:, 0])
    properties = properties.astype(np.float32)
    means = properties.take(tissues, axis=1)
    mixed = np.flatnonzero(_beside_another(tissues.reshape(grid.shape)))
    voxels = voxels.take(mixed, axis=1)
    totals = means.take(mixed, axis=1)
    for offset in _SUBSAMPLES.T[1:]:
        totals += properties.take(tissues_at(voxels, offset), axis=1)
    means[:, mixed] = totals / _SUBSAMPLES.shape[1]
    return tissues.reshape(grid.shape), means.reshape(-1, *grid.shape)


def _beside_another(tissues: IntArray) -> BoolArray:
    beside = np.zeros(tissues.shape, np.bool_)
    for axis in range(3):
        differs, marks = np.diff(tissues, axis=axis).swapaxes(0, axis) != 0, beside.swapaxes(0, axis)
        marks[1:] |= differs
        marks[:-1] |= differs
    return beside


def texture(rng: np.random.Generator, grid: Grid, grain_mm: ArrayLike) -> FloatArray:
    """Return a random pattern of mean 0 and spread about 1, which changes over `grain_mm` along each axis."""
    knots = centred_grid(grid.shape * grid.spacing_mm / np.asarray(grain_mm) + 3, grain_mm)
    # Linear interpolation in three dimensions keeps (2 / 3) ** 3 of the variance.
    return resample(Image(rng.standard_normal(knots.shape, np.float32) * 1.5**1.5, knots), grid).data


def random_settings(rng: np.random.Generator, noise: float) -> tuple[float, float]:
    """Return a scanner's gain, and a standard deviation of noise near the typical `noise`."""
    return 600 * 2 ** rng.uniform(-1, 1), noise * rng.uniform(0.7, 1.3)


def acquire(rng: np.random.Generator, signals: FloatArray, grid: Grid, gain: float, noise: float) -> Image:
    """Return a magnitude image of `signals` (channel, i, j, k), with one coil's shading and Rician noise."""
    for along in np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in grid.shape)):
        signals = signals * np.exp(rng.uniform(-0.25, 0.25) * along + rng.uniform(-0.25, 0.1) * along**2)
    real, imaginary = rng.standard_normal((2, *signals.shape), np.float32)
    real += signals / noise
    magnitude = np.sqrt(real * real + imaginary * imaginary) * (gain * noise)
    return Image(np.moveaxis(magnitude, 0, 3), grid)
