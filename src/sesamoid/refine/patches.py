"""Batches of patches: the samples as they might also have been, bent, differently imaged and worse matched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sesamoid.atlas.working import WorkingImage
from sesamoid.geometry import BoolArray, FloatArray, Grid, IntArray, Matrix, affine_of
from sesamoid.geometry.rotations import from_rotvec
from sesamoid.geometry.transform import Lookup
from sesamoid.geometry.votes import Votes
from sesamoid.network import augment
from sesamoid.network.weights import Array, Batch
from sesamoid.refine.inputs import Encoding
from sesamoid.refine.plan import NetworkPlan
from sesamoid.refine.samples import Sample

# Sigmas: of the logarithm of scale, and of a bend in voxels. Planes bear more than volumes.
_SCALE, _BEND = 0.15, 1.2
_PLANE_SCALE, _PLANE_BEND = 0.16, 2.0
# A prior tells the pose and which structure is which, so that a patch with one gains nothing from more than these.
# In another contrast a structure's tilt is one of the few clues left.
_MOST_ROTATION, _MOST_CONTRAST_SHARE = 0.25, 0.12
_PRIOR_SPREAD = 0.7  # sigma of the logarithm of how far the prior is moved, about half of fusion's usual error
_ANYWHERE = 0.15  # share of the patches that are not centred on the anatomy
# Shares of the patches without a prior that show the other side. A volume's network has few steps to spare for that.
_MIRRORED, _PLANE_MIRRORED = 0.05, 0.3
# Shares of the labelled patches in which a structure changes its intensity but stays, and in which it is gone.
_ALTERED, _ERASED = 0.2, 0.08
_SWOLLEN = 0.3  # share of the labelled planes in which one place grows or wastes
_TEACHER_PRIOR = 0.3  # share of the unlabelled patches that the teacher sees with their prior
_SURE = 0.9  # a pseudo-label counts where the teacher is surer than this
_PLAIN_SHARDS = 24  # enough to tell each class's volume to about 1%
_PASTED = 0.6  # share of the unlabelled patches that take a box from another

_reimaged = augment.composed(
    augment.gamma,
    augment.shading,
    augment.sometimes(0.3, augment.blur),
    augment.noise,
)


class Cut(NamedTuple):
    """Where a patch lies in a sample: voxel v is at `to_world @ (v + field[:, v])`."""

    sample: Sample
    scan: WorkingImage
    to_world: Matrix
    field: FloatArray
    with_prior: bool
    other_contrast: bool
    in_view: BoolArray

    def lookup(self, grid: Grid) -> Lookup:
        return Lookup(grid.shape, grid.world_to_index @ self.to_world, self.field.shape[1:], self.field)


def _truth(cut: Cut, covered: BoolArray) -> tuple[IntArray, BoolArray]:
    """Return a labelled patch's label indices, and where they are known."""
    example = cut.sample.truth
    assert example is not None
    lookup = cut.lookup(example.scan.grid)
    known = covered if example.all_known else covered & (lookup.labels(example.known.view(np.uint8)) > 0)
    return lookup.labels(example.labels), known


def _stacked(patches: Sequence[Batch]) -> Batch:
    return Batch(*map(np.stack, zip(*patches, strict=True)))


def _one_label(labels: IntArray, rng: Generator) -> BoolArray:
    return np.asarray(labels == rng.choice(np.unique(labels[labels > 0])))


@dataclass(frozen=True, eq=False)
class Patches:
    """Draws a shard of a batch. The prior is moved by about `error_mm`, so that the network learns to overrule it."""

    plan: NetworkPlan
    encoding: Encoding
    labelled: Sequence[Sample]
    unlabelled: Sequence[Sample]
    error_mm: float
    may_mirror: bool

    def __call__(self, rng: Generator, teacher: Callable[[Array], Array]) -> Batch:
        taught = self.plan.unlabelled_patches if self.unlabelled else 0
        samples = [self.labelled[n] for n in rng.integers(len(self.labelled), size=self.plan.patches - taught)]
        samples += [self.unlabelled[n] for n in rng.integers(len(self.unlabelled) or 1, size=taught)]
        patches = [self._labelled(sample, rng) for sample in samples if sample.truth]
        if left := [sample for sample in samples if not sample.truth]:
            patches += self._pseudo_labelled(left, rng, teacher)
        batch = _stacked(patches)
        for number in range(len(patches) - taught, len(patches)):
            if rng.random() < _PASTED:
                box = augment.random_box(self.plan.patch, rng)
                source = patches[number - int(rng.integers(1, len(patches)))]
                batch.inputs[number][:, *box] = source.inputs[:, *box]
                batch.truth[number][box], batch.known[number][box] = source.truth[box], source.known[box]
        return batch

    def plain(self) -> list[Batch]:
        """Return shards of labelled patches as segmenting would show them: with their own intensities and prior."""
        rng = np.random.default_rng(0)
        patches = replace(self, plan=replace(self.plan, alone_share=0, cut_share=0, contrast_share=0))

        def patch(number: int) -> Batch:
            cut = patches._cut(self.labelled[number % len(self.labelled)], rng)
            image, covered = self._read(cut)
            labels, known = _truth(cut, covered)
            inputs = self.encoding.inputs(image, covered, self._prior(cut, 0), other_contrast=False)
            return Batch(inputs, self.encoding.class_of.astype(np.uint8).take(labels), known)

        numbers = np.arange(_PLAIN_SHARDS * self.plan.patches).reshape(_PLAIN_SHARDS, -1)
        return [_stacked([patch(number) for number in shard]) for shard in numbers.tolist()]

    def _labelled(self, sample: Sample, rng: Generator) -> Batch:
        cut = self._cut(sample, rng)
        image, covered = self._read(cut)
        labels, known = _truth(cut, covered)
        change = rng.random() / self.plan.strength
        if change < _ALTERED and labels.any():
            image = augment.altered_tissue(image, self._with_neighbours(_one_label(labels, rng)), rng)
        elif change < _ALTERED + _ERASED * self.plan.stands_alone and labels.any():
            gone = self._gone(labels, rng)
            image, labels = augment.erased(image, self._with_neighbours(gone), rng), labels * ~gone
        classes = self.encoding.class_of.astype(np.uint8).take(labels)
        return Batch(self._inputs(cut, image, covered, rng), classes, known)

    def _gone(self, labels: IntArray, rng: Generator) -> BoolArray:
        """Return one label or a part of all, with its outline."""
        from scipy import ndimage

        if rng.random() < 0.5:
            gone = _one_label(labels, rng)
        else:
            gone = (labels > 0) & augment.random_side(self.plan.patch, self._free, rng.uniform(0.4, 1), rng)
        return np.asarray(ndimage.binary_dilation(gone, iterations=int(rng.integers(1, 3))))

    def _with_neighbours(self, mask: BoolArray) -> BoolArray:
        return np.pad(mask, [(self.encoding.neighbours,) * 2, (0, 0), (0, 0)], "edge")

    @property
    def _free(self) -> BoolArray:
        """The axes along which a patch may be moved by less than a voxel."""
        return np.array([not self.plan.planar, True, True])

    def _pseudo_labelled(
        self, samples: Sequence[Sample], rng: Generator, teacher: Callable[[Array], Array]
    ) -> list[Batch]:
        """Return patches whose truth is what the teacher is sure of in the plain image (FixMatch, Sohn et al. 2020)."""
        cuts = [self._cut(sample, rng) for sample in samples]
        seen = [self._read(cut) for cut in cuts]
        plain = []
        for cut, (image, covered) in zip(cuts, seen, strict=True):
            helped = self.plan.guided or (cut.with_prior and rng.random() < _TEACHER_PRIOR)
            prior = self._prior(cut, 0) if helped else None
            plain.append(self.encoding.inputs(image, covered, prior, cut.sample.region.other_contrast))
        probabilities = teacher(np.stack(plain))
        truths, sure = probabilities.argmax(axis=1).astype(np.uint8), probabilities.max(axis=1) > _SURE
        return [
            Batch(self._inputs(cut, image, covered, rng), truth, known & covered)
            for cut, (image, covered), truth, known in zip(cuts, seen, truths, sure, strict=True)
        ]

    def _read(self, cut: Cut) -> tuple[FloatArray, BoolArray]:
        """Return a patch's image, and where the scan covers it."""
        lookup = cut.lookup(cut.scan.grid)
        return self.encoding.read(cut.scan.volume, lookup), lookup.inside(cut.scan.valid) & cut.in_view

    def _inputs(self, cut: Cut, image: FloatArray, covered: BoolArray, rng: Generator) -> Array:
        prior = None
        if cut.with_prior:
            moves = augment.smooth_noise(rng, 3, 4, self.plan.patch) + rng.standard_normal((3, 1, 1, 1), np.float32)
            reach_voxels = self.error_mm / 2 * np.exp(rng.normal(0, _PRIOR_SPREAD)) / np.array(self.plan.spacing_mm)
            prior = self._prior(cut, moves * reach_voxels.astype(np.float32)[:, None, None, None])
        image = augment.contrast(image, rng) if cut.other_contrast else image
        unknown = cut.other_contrast or cut.sample.region.other_contrast
        return self.encoding.inputs(_reimaged(image, rng, self.plan.strength), covered, prior, unknown)

    def _prior(self, cut: Cut, moves: FloatArray | int) -> Votes:
        lookup = cut.lookup(cut.sample.region.scan.grid)
        return cut.sample.prior.through(replace(lookup, field=lookup.field + moves))

    def _cut(self, sample: Sample, rng: Generator) -> Cut:
        plan, shape = self.plan, np.array(self.plan.patch)
        with_prior = rng.random() >= plan.alone_share
        contrast_share = min(plan.contrast_share, _MOST_CONTRAST_SHARE) if with_prior else plan.contrast_share
        other_contrast = rng.random() < contrast_share * plan.strength
        rotation = min(plan.rotation, _MOST_ROTATION) if with_prior or other_contrast else plan.rotation
        scan = sample.region.scan if with_prior or sample.whole is None else sample.whole
        spacing_mm, sizes = np.array(plan.spacing_mm), np.array(scan.grid.shape)
        thick, free = plan.planar, self._free

        steps = sample.region.steps(spacing_mm) @ self._distortion(rotation, rng)
        if self.may_mirror and not with_prior and rng.random() < (_PLANE_MIRRORED if thick else _MIRRORED):
            steps[:, np.argmax(np.abs(scan.grid.affine[0, :3] @ steps) / spacing_mm)] *= -1  # from left to right
        extent = np.linalg.norm(steps * shape, axis=1)
        if rng.random() < _ANYWHERE:
            centre = rng.random(3) * sizes
        else:
            centre = scan.grid.to_index(rng.choice(sample.centres_mm)) + 0.5 + rng.normal(0, 0.12, 3) * extent
            centre[0] += thick * rng.normal(0, 1)  # also the slices just beyond the anatomy
        half = np.minimum(0.35 * extent, sizes / 2)
        start = np.clip(centre, half, sizes - half) - 0.5 - steps @ (shape - 1) / 2
        bend = (_PLANE_BEND if thick else _BEND) * plan.strength * free.astype(np.float32)
        field = augment.smooth_noise(rng, 3, 4, plan.patch) * bend[:, None, None, None]
        if thick and sample.truth is not None and rng.random() < _SWOLLEN * plan.strength:
            field += augment.swelling(plan.patch, rng)
        to_world = scan.grid.affine @ affine_of(steps, np.where(free, start, np.rint(start)))
        return Cut(sample, scan, to_world, field, with_prior, other_contrast, self._in_view(rng))

    def _in_view(self, rng: Generator) -> BoolArray:
        """Return the voxels of a patch that lie before a random plane, or mostly all of them."""
        if rng.random() >= self.plan.cut_share:
            return np.ones(self.plan.patch, bool)
        return augment.random_side(self.plan.patch, self._free, rng.uniform(0.55, 0.9), rng)

    def _distortion(self, rotation: float, rng: Generator) -> FloatArray:
        """Return a random rotation and stretch of a patch's axes, which leaves thick slices whole."""
        thick = self.plan.planar
        spread = (_PLANE_SCALE if thick else _SCALE) * self.plan.strength
        stretch = np.exp(rng.normal(0, spread) + rng.normal(0, spread / 3, 3))
        if not thick:
            return np.asarray(from_rotvec(rng.normal(0, rotation, 3)) * stretch)
        stretch[0], angle = 1, rng.normal(0, rotation)
        if self.plan.any_rotation:
            angle, stretch = rng.uniform(0, 2 * np.pi), stretch * rng.choice([-1, 1], 3)
        return np.asarray(from_rotvec([angle, 0, 0]) * stretch)
