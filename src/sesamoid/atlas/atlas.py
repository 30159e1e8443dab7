"""The probabilistic atlas of Glocker et al. 2007, and matching it to a scan."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sesamoid.atlas.disease import cores, shifted, unusual_shifts
from sesamoid.atlas.scan import Scan
from sesamoid.geometry import FloatArray, Grid, IntArray, Matrix, Points
from sesamoid.geometry.filters import resize
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes, tally
from sesamoid.registration.deform import Moving, agreement, deform
from sesamoid.registration.level import Level
from sesamoid.registration.turning import best_turned

_STEPS_PER_UNIT, _ZERO_STEP = 110.0, 24.0  # intensities from -0.2 to 2.1 fit a byte
_OUTSIDE_WEIGHT = 0.15  # beyond its field of view a scan repeats its edge, and counts this much
_SURVEY_VOXELS = 12_000  # a level this fine shows tissues' intensities, and whether a pose is right
_CROP_MARGIN = 0.03  # of the atlas's width
_OUTLINE_POINTS = 7
# Past so many voxels, and so many times the atlas's own, a scan's detail would only cost memory.
_LARGE_VOXELS, _FAR_FINER = 8_000_000, 3


def to_bytes(volume: FloatArray) -> IntArray:
    """Return standardised intensities as bytes from 1 to 255."""
    return np.clip(volume * _STEPS_PER_UNIT + (_ZERO_STEP + 0.5), 1, 255).astype(np.uint8)


def from_bytes(volume: IntArray) -> FloatArray:
    return (volume - np.float32(_ZERO_STEP)) / np.float32(_STEPS_PER_UNIT)


def survey_index(grids: list[Grid]) -> int:
    """Return which level of a pyramid is fine enough to judge a scan by, and no finer."""
    return int(np.argmin([abs(np.log(grid.size / _SURVEY_VOXELS)) for grid in grids]))


@dataclass(frozen=True, eq=False)
class Members:
    """The training scans, each through its own warp onto the atlas.

    `images` is (member, channel, i, j, k) in bytes, with 0 beyond the field of view; `labels` is (member, i, j, k).
    """

    images: IntArray
    labels: IntArray

    def __post_init__(self) -> None:
        if self.images.ndim != 5 or 0 in self.images.shape or self.images[:, 0].shape != self.labels.shape:
            raise ValueError("members need images and labels of one shape")

    def coverage(self, planes: slice = slice(None)) -> FloatArray:
        return np.where(self.images[:, 0, planes] > 0, np.float32(1), np.float32(_OUTSIDE_WEIGHT))

    def votes(self) -> Votes:
        """Return the share of the members that give each label."""
        planes = [slice(i, i + 1) for i in range(self.labels.shape[1])]
        return Votes.stack([tally(self.labels[:, plane], self.coverage(plane)) for plane in planes])


@dataclass(frozen=True, eq=False)
class Atlas:
    """Mean and variance at each level from coarse to fine, label probabilities, and the scans they come from."""

    levels: tuple[Level, ...]
    votes: Votes
    members: Members

    def __post_init__(self) -> None:
        fits = self.votes.labels.shape[1:] == self.members.labels.shape[1:] == self.grid.shape
        if not fits or any(len(level.mean) != 2 * self.channels for level in self.levels):
            raise ValueError("an atlas's parts must fit its grid and channels")

    @property
    def grid(self) -> Grid:
        return self.levels[-1].grid

    @property
    def channels(self) -> int:
        return int(self.members.images.shape[1])

    @property
    def survey(self) -> Level:
        return self.levels[survey_index([level.grid for level in self.levels])]

    @property
    def most_voxels(self) -> int:
        """How many voxels under the atlas a scan may have, and still be worked on at its own resolution."""
        return max(_LARGE_VOXELS, _FAR_FINER * self.grid.size)

    @cached_property
    def _cores(self) -> IntArray:
        return cores(self.votes, self.grid, self.survey.grid)

    @property
    def outline_mm(self) -> Points:
        """Points (n, 3) through the atlas's box, out to its faces."""
        steps = [np.linspace(0, size - 1, _OUTLINE_POINTS) for size in self.grid.shape]
        return self.grid.to_world(np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 3))

    def box_in(self, grid: Grid, atlas_to_scan: Transform) -> tuple[slice, ...]:
        """Return the part of a scan's grid that the atlas lies on."""
        margin_mm = _CROP_MARGIN * np.median(self.grid.shape * self.grid.spacing_mm)
        return grid.box_around(atlas_to_scan(self.outline_mm), margin_mm)

    def reduced(self, scan: Scan, atlas_to_scan: Transform) -> Scan:
        """Return the scan, or, if it is large and far finer than the atlas, its part under the atlas about as fine."""
        box = self.box_in(scan.grid, atlas_to_scan)
        grid = scan.grid.crop(box)
        if grid.size <= self.most_voxels:
            return scan
        steps = (self.grid.world_to_index @ np.linalg.inv(atlas_to_scan.linear) @ grid.affine)[:3, :3]
        grid = grid.with_spacing(grid.spacing_mm / np.minimum(np.linalg.norm(steps, axis=0), 1))
        return Scan(np.concatenate([resize(channel[None, *box], grid.shape) for channel in scan.volume]), grid)

    def standardise(self, scan: Scan, atlas_to_scan: Transform) -> Scan:
        """Return the part of a scan under the atlas, in the atlas's intensities and free of shading."""
        return scan.crop(self.box_in(scan.grid, atlas_to_scan)).standardised(
            self.survey.grid, atlas_to_scan, self.survey
        )

    def match(self, scan: Scan, start: Transform) -> Transform:
        """Return the transform, from `start` on, under which the scan is likeliest."""
        moving = self.standardise(scan, start).moving
        return deform(shifted(self.levels, self.votes, self.shifts(moving, start)), moving, start)

    def shifts(self, standardised: Moving, atlas_to_scan: Transform) -> dict[int, FloatArray]:
        """Return how much brighter, in each channel, the scan shows those labels that it shows unusually."""
        features, covered = standardised.seen(self.survey.grid, atlas_to_scan)
        return unusual_shifts((features - self.survey.mean)[: self.channels], self._cores * covered)

    def turn(self, scan: Scan, pose: Matrix) -> Matrix:
        """Return an affine pose, turned a little to where the scan is likelier."""
        return best_turned(self.survey, self.standardise(scan, Transform.affine(self.grid, pose)).moving, pose)

    def fit(self, scan: Scan, start: Transform) -> float:
        """Return how like the atlas a scan is after a coarse match: towards 1 for the right anatomy and pose."""
        survey = self.survey
        moving = self.standardise(scan, start).moving
        transform = deform([self.levels[0]], moving, start)
        seen, features = moving.against(survey, transform)
        covered = float(seen.weight.sum() / survey.weight.sum())
        contrast = replace(seen, mean=seen.mean[self.channels :], weight=seen.weight[self.channels :])
        return agreement(contrast, features[self.channels :]) * min(covered / 0.5, 1)
