"""The network's shape and training, derived from the training scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.example import Example
from sesamoid.geometry.arrange import thick_axes
from sesamoid.network import Architecture

_PLANE_WIDTHS, _PLANE_SIDE, _PLANE_PATCHES = (16, 32, 48, 64, 96), 80, (5, 3)  # in a shard: all, unlabelled
_VOLUME_WIDTHS, _VOLUME_PATCH, _VOLUME_PATCHES = (16, 32, 48), (24, 24, 24), (2, 1)
# A patch that cannot hold the anatomy spans at most this share of the field of view, but so many voxels. In a larger
# one each label has its usual place, and the network learns that place instead of the label's surroundings.
_SHARE_OF_VIEW, _LEAST_PATCH = 0.4, 48
_PRIOR_GAIN = 1.5  # log odds that a certain prior starts with
# Voxels are coarse, so that a patch shows much: but so many span the anatomy, and so many its thinnest label.
_VOXELS_ACROSS, _VOXELS_THROUGH = 55, 4.5
_STILL_THICK = 1.6  # pixels between slices: thick slices stay so, since a plane shows far more for the same work
_NEAR_SLICES = 4  # slices up to so many pixels apart show the same structures, so each is seen with its neighbours
_FIRST_STEPS, _STEPS_BY_SCANS = 800, 550  # the second is multiplied by the root of their number
_UNLABELLED_WORTH, _MOST_SCANS = 6, 60  # pseudo-labels improve slowly, so each unlabelled scan earns more steps
_VOLUME_STEPS_SHARE = 0.45  # a volume is seen in one orientation, which leaves less to learn
_USUAL_VOXELS, _STEPS_BY_SIZE = 3000, 0.17  # a hippocampus, and the power by which steps grow with a volume's anatomy
_LEAST_STEPS = 80  # with fewer the network spoils what fusion gives it
_STEPS_TO_STAND_ALONE, _STEPS_FOR_FULL_STRENGTH, _LEAST_STRENGTH = 500, 1500, 0.6
_STEPS_FOR_ANY_ROTATION = 2500  # it makes the most of few scans, but is slow to learn


class Variety(NamedTuple):
    """How patches vary: see `NetworkPlan`."""

    alone_share: float
    cut_share: float
    contrast_share: float
    rotation: float


# A small patch of a volume gains most from its prior, and its network has few steps to spare. One that shows a part of
# the anatomy must tell look-alike structures by the shapes round them, not by their place, tilt or texture.
_VOLUME = Variety(alone_share=0.3, cut_share=0.1, contrast_share=0.03, rotation=0.12)
_WHOLE_PLANE = Variety(alone_share=0.5, cut_share=0.2, contrast_share=0.12, rotation=0.25)
_PART_PLANE = Variety(alone_share=0.75, cut_share=0.3, contrast_share=0.35, rotation=0.45)


@dataclass(frozen=True)
class NetworkPlan:
    """How the network is trained.

    Attributes:
        spacing_mm: Of its voxels, along the atlas's axes. Thick slices, along the first, are classified one by one.
        neighbours: The slices on each side that each is shown with.
        patch: The shape of a training patch, in voxels.
        patches: In each of the two shards of a batch.
        unlabelled_patches: How many of those come from unlabelled scans, if there are any.
        steps: Of gradient descent.
        strength: Of the augmentations, up to 1.
        alone_share: Of the patches, which have no prior. If above 0, the network learns to stand by itself.
        cut_share: Of the patches, whose field of view ends early, lest its edge tell the network where it is.
        contrast_share: Of the patches without a prior, which are seen through a random curve.
        rotation: The sigma, in radians, by which a patch without a prior or a curve is rotated.
        guided: Whether the teacher always sees the prior, as it cannot tell by itself which structure is which.
        any_rotation: Whether slices are shown under every rotation and reflection.
    """

    spacing_mm: tuple[float, ...]
    neighbours: int
    patch: tuple[int, ...]
    patches: int
    unlabelled_patches: int
    steps: int
    strength: float
    alone_share: float
    cut_share: float
    contrast_share: float
    rotation: float
    guided: bool
    any_rotation: bool

    @property
    def stands_alone(self) -> bool:
        return self.alone_share > 0

    @property
    def planar(self) -> bool:
        return bool(thick_axes(np.array(self.spacing_mm))[0])

    def architecture(self, inputs: int, classes: int) -> Architecture:
        if self.planar:
            return Architecture(inputs, classes, _PLANE_WIDTHS, (1,) * len(_PLANE_WIDTHS), 1, _PRIOR_GAIN)
        return Architecture(inputs, classes, _VOLUME_WIDTHS, (3,) * len(_VOLUME_WIDTHS), 2, _PRIOR_GAIN)


def thinnest_mm(atlas: Atlas) -> float:
    """Return the thickness of the thinnest label, as twice its volume over its surface, within any thick slices."""
    labels, spacing = atlas.members.labels[0], atlas.grid.spacing_mm
    volumes = np.bincount(labels.ravel())
    surfaces = np.zeros(len(volumes))
    for axis in np.flatnonzero(~thick_axes(spacing)):
        planes = np.moveaxis(labels, axis, 0)
        differs = planes[1:] != planes[:-1]
        surfaces += (
            np.bincount(np.r_[planes[1:][differs], planes[:-1][differs]], minlength=len(volumes)) / spacing[axis]
        )
    seen = surfaces[1:] > 0
    return float(np.min(2 * volumes[1:][seen] / surfaces[1:][seen], initial=np.inf))


def plan_network(
    atlas: Atlas,
    examples: Sequence[Example],
    *,
    size_mm: float,
    unlabelled: int,
    effort: float,
    tells_labels_apart: bool,
) -> NetworkPlan:
    """Return the plan for an anatomy of `size_mm`, with these labelled `examples` and so many `unlabelled` scans.

    `tells_labels_apart` is false where there are too many labels for each to have a class of its own.
    """
    step_mm = max(atlas.grid.spacing_mm.min(), min(size_mm / _VOXELS_ACROSS, thinnest_mm(atlas) / _VOXELS_THROUGH))
    slices_mm = float(np.median([example.scan.grid.spacing_mm[0] for example in examples]))
    finest_mm = atlas.grid.spacing_mm.min()
    thick = bool(thick_axes(np.array([slices_mm, finest_mm]))[0])
    if thick:
        step_mm = max(finest_mm, min(step_mm, slices_mm / _STILL_THICK))
    spacing_mm = np.array([slices_mm if thick else step_mm, step_mm, step_mm])

    scans = min(len(examples) + _UNLABELLED_WORTH * unlabelled, _MOST_SCANS)
    steps = effort * (_FIRST_STEPS + _STEPS_BY_SCANS * np.sqrt(scans))
    if not thick:
        voxels = np.count_nonzero(atlas.votes.winners) * atlas.grid.voxel_mm3 / step_mm**3
        steps *= _VOLUME_STEPS_SHARE * max(voxels / _USUAL_VOXELS, 1) ** _STEPS_BY_SIZE
    stands_alone = tells_labels_apart and steps >= _STEPS_TO_STAND_ALONE

    block = np.array([1, 16, 16] if thick else [4, 4, 4])
    extent = np.ceil(atlas.grid.shape * atlas.grid.spacing_mm / spacing_mm / block).astype(int) * block
    # A patch that shows the whole anatomy can tell how it lies. One that shows a part needs the atlas's frame.
    spans_mm = np.ptp(np.argwhere(atlas.members.labels[0]), axis=0) * atlas.grid.spacing_mm
    seen_whole = spans_mm[1:].max() < _PLANE_SIDE * step_mm
    view_mm = np.median([min(one.overview.grid.shape[1:] * one.overview.grid.spacing_mm[1:]) for one in examples])
    side = _PLANE_SIDE if seen_whole else np.clip(_SHARE_OF_VIEW * view_mm / step_mm, _LEAST_PATCH, _PLANE_SIDE)
    side = round(side / block[1]) * block[1]
    variety = (_PART_PLANE if stands_alone and not seen_whole else _WHOLE_PLANE) if thick else _VOLUME
    patches, unlabelled_patches = (round(n * _PLANE_SIDE / side) for n in _PLANE_PATCHES) if thick else _VOLUME_PATCHES
    return NetworkPlan(
        spacing_mm=tuple(spacing_mm.tolist()),
        neighbours=int(thick and slices_mm <= _NEAR_SLICES * step_mm),
        patch=tuple(np.minimum((1, side, side) if thick else _VOLUME_PATCH, extent).tolist()),
        patches=patches,
        unlabelled_patches=unlabelled_patches,
        steps=max(round(steps), _LEAST_STEPS),
        strength=float(np.clip(steps / _STEPS_FOR_FULL_STRENGTH, _LEAST_STRENGTH, 1))
        if stands_alone and thick
        else _LEAST_STRENGTH,
        alone_share=variety.alone_share * bool(stands_alone),
        cut_share=variety.cut_share,
        contrast_share=variety.contrast_share * bool(stands_alone),
        rotation=variety.rotation,
        guided=not stands_alone or variety is _PART_PLANE,
        any_rotation=bool(thick and stands_alone and seen_whole and steps >= _STEPS_FOR_ANY_ROTATION),
    )
