"""Scans as the stages see them: one order of axes, and one scale of intensity."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sesamoid.geometry import FloatArray, Grid, Image
from sesamoid.geometry.field_of_view import FieldOfView
from sesamoid.geometry.filters import blur, resize
from sesamoid.geometry.sampling import sample
from sesamoid.geometry.transform import Transform
from sesamoid.registration.deform import Moving
from sesamoid.registration.level import Level
from sesamoid.registration.similarity import intensity_range, local_contrast, normalised

_BIAS_WIDTH = 0.2  # sigma of the bias field as a share of the atlas's width: coils vary more slowly than anatomy
_BIAS_PRIOR = 0.05  # in intensity; keeps the gain near 1 in air
_GREATEST_BIAS = 3.0


def describe(volume: FloatArray, grid: Grid) -> FloatArray:
    """Return what an atlas models at each voxel: every channel's intensity, then every channel's local contrast."""
    return np.concatenate([volume, local_contrast(volume, grid)])


@dataclass(frozen=True, eq=False)
class Scan:
    """Intensities (channel, i, j, k) with dark near 0 and bright near 1."""

    volume: FloatArray
    grid: Grid

    @classmethod
    def of(cls, image: Image, view: FieldOfView | None = None) -> Scan:
        view = view or FieldOfView.of(image)
        return cls(normalised(view.shown(image), clip=False), view.grid)

    @property
    def moving(self) -> Moving:
        return Moving(self.volume, self.grid, describe)

    def crop(self, box: tuple[slice, ...]) -> Scan:
        return Scan(np.ascontiguousarray(self.volume[:, *box]), self.grid.crop(box))

    def coarsened(self, spacing_mm: float) -> Scan:
        grid = self.grid.coarsened(spacing_mm)
        return Scan(resize(self.volume, grid.shape), grid)

    def standardised(self, grid: Grid, atlas_to_scan: Transform, like: Level | None = None) -> Scan:
        """Return the scan scaled by what lies on a coarse atlas `grid`, and shaded as the atlas level `like` is."""
        seen, covered = Moving(self.volume, self.grid, lambda volume, _: volume).seen(grid, atlas_to_scan)
        reference = seen[:, covered] if covered.any() else seen
        volume = normalised(self.volume, reference)
        if like is not None:
            low, span = intensity_range(reference)
            # Channels share a coil, and their sum stays the same where disease turns water into fat.
            totals = np.stack([like.mean[: len(seen)].sum(axis=0), np.clip((seen - low) / span, 0, 2.5).sum(axis=0)])
            sigma = _BIAS_WIDTH * np.median(grid.shape * grid.spacing_mm) / grid.spacing_mm
            sums = blur(np.concatenate([np.maximum(totals, 0), covered[None]]) * covered, sigma)
            expected, found = sums[:2] + _BIAS_PRIOR * sums[2] + 1e-6
            gain = np.clip(expected / found, 1 / _GREATEST_BIAS, _GREATEST_BIAS)
            to_atlas = grid.world_to_index @ np.linalg.inv(atlas_to_scan.linear) @ self.grid.affine
            volume *= sample(gain[None], self.grid.shape, to_atlas)
        return Scan(volume, self.grid)
