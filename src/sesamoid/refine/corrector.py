"""A network, trained on leave-one-out results, that moves fusion's boundaries to where the image puts them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.compute import Progress, each, no_progress
from sesamoid.geometry import FloatArray, IntArray, affine_of
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.transform import Lookup
from sesamoid.geometry.votes import Votes, tally
from sesamoid.network import CLASSES, UNet, fit, probabilities
from sesamoid.refine.classes import group_labels, split_classes
from sesamoid.refine.evidence import Evidence, Rehearsal, show
from sesamoid.refine.patches import Patches, spots_in

_PATCH, _THICK_PATCH = (24, 32, 24), (6, 64, 64)
_ERRORS_A_VOXEL = 2.5  # the network's voxels grow with fusion's error, so that it sees far enough to mend it
# Shares of patches with no hint, so that the network can do without a good one. One scan's own hints are too good.
_BLIND, _BLIND_ALONE = 0.25, 0.5
_DEEPEST_ERROR_VOXELS = 6  # beyond it, coarser voxels would lose more than their reach gains
_FIRST_STEPS, _STEPS_A_SCAN, _MOST_SCANS = 180, 45, 30
_LEAST_STEPS = 80  # with fewer the network spoils what fusion gives it
_SMALL_ANATOMY_VOXELS, _STEPS_BY_SIZE = 3000, 0.28  # a hippocampus, and the power by which steps grow beyond it
_FLAT_LEVELS = 2  # after two halvings in plane, voxels are about as wide as thick slices are apart
_SLAB_VOXELS, _HALO = 1_800_000, 8  # a large scan goes through the network in slabs, to bound its memory
_TWO_LOOKS_VOXELS = 600_000  # a second look adds a few thousandths of Dice, which is worth it only while it is quick
_CLAIM_VOXELS = 1.2  # sigma by which a fused label reaches for the voxels of its class


@dataclass(frozen=True, eq=False)
class Corrector:
    """The network looks along the atlas's axes at `spacing_mm`, and knows label index n as `class_of[n]`."""

    spacing_mm: FloatArray
    class_of: IntArray
    network: UNet

    def __post_init__(self) -> None:
        if self.spacing_mm.shape != (3,) or self.spacing_mm.min() <= 0 or self.class_of.ndim != 1:
            raise ValueError("a corrector needs three spacings and a class for each label")
        if self.class_of.min() < 0 or not 2 <= self.classes <= min(CLASSES, len(self.class_of), self.network.inputs):
            raise ValueError("a corrector names a class that its network does not have")

    @property
    def classes(self) -> int:
        return int(self.class_of.max()) + 1

    def __call__(self, evidence: Evidence) -> Votes:
        """Return the label probabilities on the evidence's own grid."""
        evidence, box = evidence.continued()
        found = self._look(evidence, 0)
        if np.prod(self._view(evidence, 0).shape) <= _TWO_LOOKS_VOXELS:  # again, with the blocks in other places
            again = self._look(evidence, 1)
            found = tally(np.concatenate([found.labels, again.labels]), np.concatenate([found.shares, again.shares]))
        return found.crop(box)

    def unaided(self, evidence: Evidence) -> Votes:
        """Return what the network makes of the image alone, and then of its own answer: for when the match is wrong."""
        return self(replace(evidence, fused=self._look(evidence, 0, hinted=False)))

    def _look(self, evidence: Evidence, shift: int, *, hinted: bool = True) -> Votes:
        grid, view = evidence.scan.grid, self._view(evidence, shift)
        block, (planes, *rest) = int(self.network.block[0]), view.shape
        depth = (
            planes
            if np.prod(view.shape) <= _SLAB_VOXELS
            else max(_SLAB_VOXELS // (rest[0] * rest[1]) - 2 * _HALO, 2 * _HALO)
        )
        slabs = -(-planes // depth)
        ends = [planes // block * n // slabs * block for n in range(slabs + 1)]
        found = Votes.stack([self._classify(evidence, view, low, high, hinted) for low, high in pairwise(ends)])
        classes = found.through(Lookup(view.shape, np.linalg.inv(view.matrix), grid.shape))
        sigma = _CLAIM_VOXELS * self.spacing_mm.min() / grid.spacing_mm
        return split_classes(classes, evidence.fused, self.class_of, sigma)

    def _classify(self, evidence: Evidence, view: Lookup, low: int, high: int, hinted: bool) -> Votes:
        """Return the classes in planes `low` to `high` of a view, with a halo of planes for context."""
        first, last = max(low - _HALO, 0), min(high + _HALO, view.shape[0])
        slab = replace(
            view, matrix=view.matrix @ affine_of(np.eye(3), [first, 0, 0]), shape=(last - first, *view.shape[1:])
        )
        plan = self.network.plan(slab.shape)
        table = plan.layout.zeros(self.network.inputs)
        show(slab.values(evidence.scan.volume), slab.inside(), plan.layout, table)
        if hinted:
            evidence.hint(slab, self.class_of, plan.layout, table)
        scores, inputs = plan.layout.volume(self.network.scores(table, plan)[0]), plan.layout.volume(table)
        ballots = np.tile(np.arange(self.classes, dtype=np.uint16)[:, None, None, None], (1, 1, *slab.shape[1:]))

        def plane(i: int) -> Votes:
            return tally(ballots, probabilities(scores[i : i + 1], inputs[i : i + 1], self.classes), distinct=True)

        return Votes.stack(each(plane, range(low - first, high - first)))

    def _view(self, evidence: Evidence, shift: int) -> Lookup:
        """Return the network's grid over the part of the scan that the atlas covers, begun `shift` voxels early."""
        steps, block = evidence.frame(self.spacing_mm), self.network.block
        places = evidence.span @ np.linalg.inv(steps).T
        low, high = np.floor(places.min(axis=0) + 1e-3) - 1.5 * shift * (block > 1), np.ceil(places.max(axis=0) - 1e-3)
        shape = np.ceil((high - low + 1) / block).astype(int) * block
        return Lookup(evidence.scan.grid.shape, affine_of(steps, steps @ low), tuple(shape.tolist()))


def _steps(atlas: Atlas, scans: int) -> float:
    """Return how long to train: longer for more scans and for a larger anatomy, as there is then more to learn."""
    size = np.count_nonzero(atlas.votes.winners) / _SMALL_ANATOMY_VOXELS
    return float((_FIRST_STEPS + _STEPS_A_SCAN * min(scans, _MOST_SCANS)) * max(size, 1) ** _STEPS_BY_SIZE)


def train_corrector(
    rehearsals: Sequence[Rehearsal],
    atlas: Atlas,
    count: int,
    *,
    scans: int,
    least_error_mm: float,
    effort: float = 1.0,
    progress: Progress = no_progress,
) -> Corrector:
    """Return a corrector of `count` label indices, from so many `scans`, ready for errors of `least_error_mm`."""
    finest_mm = float(atlas.grid.spacing_mm.min())
    usual_mm = float(np.median(each(lambda rehearsal: rehearsal.error_mm, rehearsals)))
    error_mm = max(min(usual_mm, _DEEPEST_ERROR_VOXELS * finest_mm), least_error_mm)
    step_mm = max(finest_mm, error_mm / _ERRORS_A_VOXEL)
    slices_mm = float(np.median([rehearsal.evidence.scan.grid.spacing_mm[0] for rehearsal in rehearsals]))
    thick = bool(thick_axes(np.array([slices_mm, step_mm]))[0])
    spacing_mm, class_of = np.array([slices_mm if thick else step_mm, step_mm, step_mm]), group_labels(atlas, count)
    network = UNet.random(class_of.max() + 2 + atlas.channels, _FLAT_LEVELS * thick, np.random.default_rng(0))
    extent = np.ceil(atlas.grid.shape * atlas.grid.spacing_mm / spacing_mm / network.block).astype(int) * network.block
    patch = np.minimum(_THICK_PATCH if thick else _PATCH, extent)
    corrector, plan = Corrector(spacing_mm, class_of, network), network.plan(tuple(patch.tolist()))
    blind = _BLIND_ALONE if scans == 1 else _BLIND
    patches = Patches(
        rehearsals, each(spots_in, rehearsals), class_of, spacing_mm, error_mm, blind, plan.layout, network.inputs
    )
    fit(
        network,
        plan,
        patches,
        classes=corrector.classes,
        steps=max(int(effort * _steps(atlas, scans)) + 1, _LEAST_STEPS),
        progress=progress,
    )
    return corrector
