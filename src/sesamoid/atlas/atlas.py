"""The probabilistic atlas of Glocker et al. 2007, and matching it to a scan."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sesamoid.atlas.disease import cores, shifted, unusual_shifts
from sesamoid.atlas.working import CONTRAST_VOXELS, WorkingImage, describe
from sesamoid.geometry import FloatArray, Grid, IntArray, Matrix, Points
from sesamoid.geometry.filters import resize, resize_mask
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes, tally
from sesamoid.registration.deform import Moving, agreement, as_they_are, deform
from sesamoid.registration.level import Level
from sesamoid.registration.rigid import best_rotated
from sesamoid.registration.settings import DEFAULT, Matching

_OUTSIDE_WEIGHT = 0.15  # beyond its field of view a scan repeats its edge, and counts this much
_SURVEY_VOXELS = 12_000  # a level this fine shows tissues' intensities, and whether a pose is right
_CROP_MARGIN = 0.03  # of the atlas's width
_OUTLINE_POINTS = 7
_POOLED_VOXELS = 100
# Past so many voxels, and so many times the atlas's own, a scan's detail would only cost memory.
_LARGE_VOXELS, _FAR_FINER = 8_000_000, 3


@dataclass(frozen=True)
class ByteScale:
    """How standardised intensities are kept in bytes from 1 to 255. By default, -0.2 to 2.1 fit."""

    steps_per_unit: float = 110.0
    zero: float = 24.0

    def __post_init__(self) -> None:
        if not (1 <= self.steps_per_unit <= 255 and 0 <= self.zero <= 255):
            raise ValueError("a scale must fit a byte")

    def encode(self, volume: FloatArray) -> IntArray:
        return np.clip(volume * self.steps_per_unit + (self.zero + 0.5), 1, 255).astype(np.uint8)

    def decode(self, volume: IntArray) -> FloatArray:
        return (volume - np.float32(self.zero)) / np.float32(self.steps_per_unit)


BYTE_SCALE = ByteScale()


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
    scale: ByteScale = BYTE_SCALE

    def __post_init__(self) -> None:
        if self.images.ndim != 5 or 0 in self.images.shape or self.images[:, 0].shape != self.labels.shape:
            raise ValueError("members need images and labels of one shape")

    def part(self, which: IntArray | slice = slice(None), box: tuple[slice, ...] = ()) -> Members:
        """Return some of the members, or a box of each."""
        return Members(self.images[:, :, *box][which], self.labels[:, *box][which], self.scale)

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
    contrast_voxels: float = CONTRAST_VOXELS

    def __post_init__(self) -> None:
        fits = self.votes.labels.shape[1:] == self.members.labels.shape[1:] == self.grid.shape
        if not fits or any(len(level.mean) != 2 * self.channels for level in self.levels):
            raise ValueError("an atlas's parts must fit its grid and channels")
        if not 0.5 <= self.contrast_voxels <= 10:
            raise ValueError("an atlas measures contrast over a few voxels")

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
    def survey_labels(self) -> IntArray:
        """The likeliest label at each voxel of the survey level."""
        return Transform.affine(self.survey.grid, np.eye(4)).onto(self.grid).labels(self.votes.winners)

    @cached_property
    def _cores(self) -> IntArray:
        return cores(self.votes, self.survey_labels)

    @cached_property
    def _surroundings(self) -> IntArray:
        """The label in or beside each voxel of the survey level."""
        from scipy import ndimage

        return np.where(self.survey_labels > 0, self.survey_labels, ndimage.grey_dilation(self.survey_labels, 3))

    @property
    def outline_mm(self) -> Points:
        """Points (n, 3) through the atlas's box, out to its faces."""
        steps = [np.linspace(0, size - 1, _OUTLINE_POINTS) for size in self.grid.shape]
        return self.grid.to_world(np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 3))

    @property
    def margin_mm(self) -> float:
        """How far beyond the atlas a scan is kept, for a match to move into."""
        return float(_CROP_MARGIN * np.median(self.grid.shape * self.grid.spacing_mm))

    def box_in(self, grid: Grid, atlas_to_scan: Transform) -> tuple[slice, ...]:
        """Return the part of a scan's grid that the atlas lies on."""
        return grid.box_around(atlas_to_scan(self.outline_mm), self.margin_mm)

    def carried(self, votes: Votes, atlas_to_scan: Transform, grid: Grid) -> Votes:
        """Return votes on the atlas's grid as a transform carries them to a scan's `grid`."""
        return votes.through(atlas_to_scan.inverse(grid).onto(self.grid))

    def reduced(self, scan: WorkingImage, atlas_to_scan: Transform) -> WorkingImage:
        """Return the scan, or, if it is large and far finer than the atlas, its part under the atlas about as fine."""
        box = self.box_in(scan.grid, atlas_to_scan)
        grid = scan.grid.crop(box)
        if grid.size <= self.most_voxels:
            return scan
        steps = (self.grid.world_to_index @ np.linalg.inv(atlas_to_scan.linear) @ grid.affine)[:3, :3]
        grid = grid.with_spacing(grid.spacing_mm / np.minimum(np.linalg.norm(steps, axis=0), 1))
        volume = np.concatenate([resize(channel[None, *box], grid.shape) for channel in scan.volume])
        return WorkingImage(volume, grid, None if scan.valid is None else resize_mask(scan.valid[box], grid.shape))

    def standardise(
        self, scan: WorkingImage, atlas_to_scan: Transform, box: tuple[slice, ...] | None = None
    ) -> WorkingImage:
        """Return a `box` of a scan, by default that under the atlas, in the atlas's intensities and free of shading."""
        part = scan.crop(box or self.box_in(scan.grid, atlas_to_scan))
        return part.standardised(self.survey.grid, atlas_to_scan, self.survey)

    def moving(self, standardised: WorkingImage) -> Moving:
        """Return a scan with the features that this atlas models."""
        return replace(standardised.moving, describe=partial(describe, window_voxels=self.contrast_voxels))

    def match(self, scan: WorkingImage, start: Transform, settings: Matching = DEFAULT) -> Transform:
        """Return the transform, from `start` on, under which the scan is likeliest."""
        moving, count = self.moving(self.standardise(scan, start)), self.channels
        if not settings.local_contrast:
            plain = [Level(level.grid, level.mean[:count], level.weight[:count]) for level in self.levels]
            return deform(plain, replace(moving, describe=as_they_are), start, settings=settings)
        levels = shifted(self.levels, self.votes, self.shifts(moving, start), moving.describe)
        return deform(levels, moving, start, settings=settings)

    def shifts(self, standardised: Moving, atlas_to_scan: Transform) -> dict[int, FloatArray]:
        """Return how much brighter, in each channel, the scan shows those labels that it shows unusually."""
        features, covered = standardised.seen(self.survey.grid, atlas_to_scan)
        return unusual_shifts((features - self.survey.mean)[: self.channels], self._cores * covered)

    def faintness(self, standardised: WorkingImage, atlas_to_scan: Transform, count: int) -> FloatArray:
        """Return how much less of the atlas's detail a scan shows in and round each of `count` labels than as a whole.

        Detail is measured as the slope of the scan's local contrast on the atlas's, which is 1 where all is there.
        """
        features, covered = self.moving(standardised).seen(self.survey.grid, atlas_to_scan)
        usual, found = (values[self.channels :] * covered for values in (self.survey.mean, features))
        shown, detail = (
            np.bincount(self._surroundings.ravel(), (usual * other).sum(axis=0).ravel(), count)
            for other in (found, usual)
        )
        overall = shown.sum() / max(detail.sum(), 1e-9)
        # A small label tells little, so it is pooled with some average voxels.
        return np.asarray((overall * detail - shown) / (detail + _POOLED_VOXELS * detail.sum() / covered.size + 1e-9))

    def rotated(self, scan: WorkingImage, pose: Matrix) -> Matrix:
        """Return an affine pose, rotated a little to where the scan is likelier."""
        return best_rotated(self.survey, self.moving(self.standardise(scan, Transform.affine(self.grid, pose))), pose)

    def fit(self, scan: WorkingImage, start: Transform) -> float:
        """Return how like the atlas a scan is after a coarse match: towards 1 for the right anatomy and pose."""
        survey = self.survey
        moving = self.moving(self.standardise(scan, start))
        transform = deform([self.levels[0]], moving, start)
        seen, features = moving.against(survey, transform)
        covered = float(seen.weight.sum() / survey.weight.sum())
        contrast = replace(seen, mean=seen.mean[self.channels :], weight=seen.weight[self.channels :])
        return agreement(contrast, features[self.channels :]) * min(covered / 0.5, 1)
