"""What the network finds in a whole scan by itself, and laying the atlas over that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.build import as_example
from sesamoid.atlas.example import Example, label_codes
from sesamoid.atlas.poses import Sketch, best_pose, either_pose
from sesamoid.atlas.sliding import Stencil
from sesamoid.atlas.working import WorkingImage
from sesamoid.geometry import BoolArray, FloatArray, IntArray, Points
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.filters import blur, resize
from sesamoid.geometry.rotations import slice_rotations
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes
from sesamoid.measure.overlap import label_dice
from sesamoid.registration.deform import Moving, align, as_they_are, deform
from sesamoid.registration.level import Level, affordable

_GAP = 0.04  # of the anatomy's size: sigma of the blur that joins its structures into one cluster
_JOINED = 0.08  # of a voxel's blurred surroundings, labelled
_LEAST_CLUSTER = 0.1  # of the usual volume
_SPINS = 24
_MOST_SLID = 3
_GUIDED_VOXELS = 150_000  # finer levels would follow the network's every slip
_CLASS_WEIGHT = 8.0  # beside the image's features, as when the atlas was built
_WIDER = 0.12  # of the anatomy's size: the network's context round what it proposed


@dataclass(frozen=True, eq=False)
class Proposal:
    """The network's probabilities of the classes, without any prior, on the grid of a coarse `scan`.

    With `other_contrast` the network was told not to trust intensities, and neither may the atlas. `rotation` (3, 3)
    is how the atlas was taken to lie, if the network needed to be told.
    """

    scan: WorkingImage
    classes: Votes
    other_contrast: bool
    rotation: FloatArray | None = None

    def within(self, mask: BoolArray) -> Proposal:
        """Return the proposal with background outside a mask."""
        return replace(self, classes=Votes(self.classes.labels * mask, self.classes.shares))

    def instances(self, size_mm: float, usual_mm3: float) -> list[Proposal]:
        """Return the proposal in parts that may each be the whole anatomy, the largest first.

        A part is one cluster of structures, or as many as make up the usual volume, as two legs may.
        """
        from scipy import ndimage

        grid, found = self.scan.grid, self.classes.winners > 0
        sigma = np.maximum(_GAP * size_mm / grid.spacing_mm, 0.6)
        clusters, _ = ndimage.label(found | (blur(found[None].astype(np.float32), sigma)[0] > _JOINED))
        shares = np.bincount(clusters[found], minlength=1) * grid.voxel_mm3 / usual_mm3
        groups: list[list[int]] = []
        for cluster in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > _LEAST_CLUSTER)].tolist():
            so_far = shares[groups[-1]].sum() if groups else np.inf
            if so_far * (so_far + shares[cluster]) < 1 and shares[cluster] > so_far / 3:  # nearer to 1 as a ratio
                groups[-1].append(cluster)
            else:
                groups.append([cluster])
        return [self.within(np.isin(clusters, group)) for group in groups]

    @property
    def volume_mm3(self) -> float:
        return float(np.count_nonzero(self.classes.winners) * self.scan.grid.voxel_mm3)

    def outline_mm(self, size_mm: float) -> Points:
        """Return the corners of a box round what was found, with room for the network to look round it."""
        grid = self.scan.grid
        points = grid.to_world(np.argwhere(self.classes.winners))
        return grid.crop(grid.box_around(points, _WIDER * size_mm)).corners_mm if len(points) else points


@dataclass(frozen=True, eq=False)
class Guide:
    """The atlas with its classes as further features, to be matched to a proposal as well as to the image."""

    atlas: Atlas
    class_of: IntArray
    codes: FloatArray
    levels: list[Level]
    sketch: Sketch
    survey_classes: IntArray

    @classmethod
    def of(cls, atlas: Atlas, class_of: IntArray) -> Guide:
        codes = label_codes(int(class_of.max()) + 1)
        coded, levels = atlas.votes.mixed(codes[:, class_of]), []
        for level in atlas.levels[: len(affordable([level.grid for level in atlas.levels], _GUIDED_VOXELS))]:
            mean = resize(coded, level.grid.shape)
            weight = np.full_like(mean, _CLASS_WEIGHT)
            levels.append(Level(level.grid, np.concatenate([level.mean, mean]), np.concatenate([level.weight, weight])))
        example = as_example(atlas).relabelled(class_of)
        return cls(atlas, class_of, codes, levels, Sketch.of(example, codes), class_of[atlas.survey_labels])

    @cached_property
    def stencil(self) -> Stencil:
        return Stencil.of(self.class_of[self.atlas.votes.winners], self.atlas.grid, self.sketch.size_mm)

    def pose(self, proposal: Proposal, *, may_mirror: bool) -> Transform:
        """Return the affine map that lays the atlas over a proposal that is not empty."""
        scan, labels = proposal.scan, proposal.classes.winners
        box = scan.grid.box_around(scan.grid.to_world(np.argwhere(labels)), self.sketch.size_mm / 2)
        near = scan.crop(box)
        sketch = Sketch.of(Example(near, labels[box], np.ones(near.grid.shape, bool), near, subject=-1), self.codes)
        sliced_alike = thick_axes(self.atlas.grid.spacing_mm)[0] and thick_axes(scan.grid.spacing_mm)[0]
        among = slice_rotations(self.atlas.grid.affine, scan.grid.affine, _SPINS) if sliced_alike else None
        if may_mirror:
            pose = either_pose(self.sketch, sketch, among)
        else:
            _, pose = best_pose(self.sketch, sketch, mirror=False, among=among)
        moving = self._moving(proposal, Transform.affine(self.atlas.grid, pose))
        return Transform.affine(self.atlas.grid, align(self._levels(proposal)[0], moving, pose))

    def slid(self, proposal: Proposal) -> list[Transform]:
        """Return the likeliest places for the atlas at about its own size, as the network took it to lie."""
        if proposal.rotation is None or not proposal.volume_mm3:
            return []
        poses = self.stencil.poses(proposal.classes, proposal.scan.grid, proposal.rotation)
        return [Transform.affine(self.atlas.grid, pose) for pose in poses[:_MOST_SLID]]

    def likelihood(self, proposal: Proposal, atlas_to_scan: Transform) -> float:
        """Return how probable the proposal makes the atlas's classes, as a logarithm."""
        return self.stencil.likelihood(proposal.classes, proposal.scan.grid, atlas_to_scan)

    def match(self, proposal: Proposal, start: Transform) -> Transform:
        """Return the transform, from `start` on, that matches the atlas to both the image and a proposal."""
        return deform(self._levels(proposal), self._moving(proposal, start), start)

    def agreement(self, proposal: Proposal, atlas_to_scan: Transform) -> float:
        """Return the mean Dice of the atlas's classes with the proposal's, where the scan covers the atlas."""
        return float(self.overlaps(proposal, atlas_to_scan)[1:].mean())

    def overlaps(self, proposal: Proposal, atlas_to_scan: Transform) -> FloatArray:
        """Return each class's part in the `agreement`."""
        lookup = replace(atlas_to_scan, grid=self.atlas.survey.grid).onto(proposal.scan.grid)
        covered = lookup.inside(proposal.scan.valid)
        found, count = lookup.labels(proposal.classes.winners)[covered], self.codes.shape[1]
        return label_dice(found, self.survey_classes[covered], count)

    def _levels(self, proposal: Proposal) -> list[Level]:
        if not proposal.other_contrast:
            return self.levels
        classes = slice(-len(self.codes), None)
        return [Level(level.grid, level.mean[classes], level.weight[classes]) for level in self.levels]

    def _moving(self, proposal: Proposal, atlas_to_scan: Transform) -> Moving:
        box = self.atlas.box_in(proposal.scan.grid, atlas_to_scan)
        part = self.atlas.standardise(proposal.scan, atlas_to_scan, box)
        classes = Moving(proposal.classes.crop(box).mixed(self.codes), part.grid, as_they_are)
        return classes if proposal.other_contrast else replace(self.atlas.moving(part), guide=classes)
