"""What one match of the atlas says about a scan, on the scan's own voxels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.scan import Scan
from sesamoid.geometry import BoolArray, FloatArray, Grid, IntArray, Points, affine_of
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.rotations import nearest_rotation
from sesamoid.geometry.transform import Lookup, Transform
from sesamoid.geometry.votes import Votes
from sesamoid.network import Layout
from sesamoid.refine.fusion import fuse

_CONTINUED_VOXELS = 8  # about as far as the network looks
_SAME_SLICING = 0.8  # cosine between the atlas's slices and the scan's


@dataclass(frozen=True, eq=False)
class Evidence:
    """The standardised scan under the atlas, its fused labels, and the atlas's axes (3, axis) along the scan's."""

    scan: Scan
    fused: Votes
    turn: FloatArray
    span: Points  # voxels that mark out what the atlas covers

    @classmethod
    def gather(cls, atlas: Atlas, scan: Scan, atlas_to_scan: Transform) -> Evidence:
        scan = atlas.standardise(scan, atlas_to_scan)
        smooth = scan.coarsened(atlas.grid.spacing_mm.min() / 1.5)
        fused = fuse(atlas.members, atlas_to_scan.onto(smooth.grid).values(smooth.volume), atlas.grid)
        scan_axes, atlas_axes = (nearest_rotation(grid.affine[:3, :3]) for grid in (scan.grid, atlas.grid))
        turn = scan_axes.T @ nearest_rotation(atlas_to_scan.linear[:3, :3]) @ atlas_axes
        span = np.clip(scan.grid.to_index(atlas_to_scan(atlas.outline_mm)), 0, np.array(scan.grid.shape) - 1)
        return cls(scan, fused.through(atlas_to_scan.inverse(scan.grid).onto(atlas.grid)), turn, span)

    def continued(self) -> tuple[Evidence, tuple[slice, ...]]:
        """Return the evidence carried on a little where the field of view cuts the anatomy, and its own box in that.

        In training the anatomy ends before the scan does, so the network would round it off there. Thick slices need
        no such help: nothing beyond them is ever shown.
        """
        grid, labels = self.scan.grid, self.fused.winners
        cut = np.array([[labels.take(end, axis).any() for end in (0, -1)] for axis in range(3)])
        widths = _CONTINUED_VOXELS * (cut & ~thick_axes(grid.spacing_mm)[:, None])
        box = tuple(map(slice, widths[:, 0].tolist(), (widths[:, 0] + grid.shape).tolist()))
        if not widths.any():
            return self, box
        padded = partial(np.pad, pad_width=np.vstack([(0, 0), widths]), mode="edge")
        volume, votes = padded(self.scan.volume), Votes(padded(self.fused.labels), padded(self.fused.shares))
        wider = Grid(volume.shape[1:], grid.affine @ affine_of(np.eye(3), -widths[:, 0]))
        span = self.span + widths[:, 0] * (self.span > 0) + widths[:, 1] * (self.span >= np.array(grid.shape) - 1)
        return Evidence(Scan(volume, wider), votes, self.turn, span), box

    def frame(self, spacing_mm: FloatArray) -> FloatArray:
        """Return the scan's voxels (3, axis) in a step along each of the atlas's axes.

        Thick slices are kept as they are and only turned in plane: between them there is nothing to interpolate.
        """
        own, turn = self.scan.grid.spacing_mm, self.turn.copy()
        if thick_axes(own)[0] and thick_axes(spacing_mm)[0] and abs(turn[0, 0]) > _SAME_SLICING:
            turn[0, 1:] = turn[1:, 0] = 0
            turn, spacing_mm = nearest_rotation(turn), np.r_[own[0], spacing_mm[1:]]
        return np.asarray(turn * spacing_mm / own[:, None])

    def hint(self, lookup: Lookup, class_of: IntArray, layout: Layout, table: FloatArray) -> None:
        """Add the fused labels, as read through a lookup, to the first channels of the network's inputs."""
        votes, flat, firsts = self.fused.through(lookup), table.reshape(-1), layout.rows * table.shape[1]
        for labels, shares in zip(votes.labels, votes.shares, strict=True):
            some = shares > 0
            flat[firsts[some] + class_of.take(labels[some])] += shares[some]


def show(image: FloatArray, covered: BoolArray, layout: Layout, table: FloatArray) -> None:
    """Put an image (channel, i, j, k), and where it is missing, in the last channels of the network's inputs."""
    volume = layout.volume(table)
    volume[..., -len(image) :] = np.moveaxis((image - 0.5) * 3 * covered, 0, 3)
    volume[..., -len(image) - 1] = ~covered


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A training scan taken as far as fusion as if it were new, and its true label indices."""

    evidence: Evidence
    truth: IntArray
    known: BoolArray

    @cached_property
    def all_known(self) -> bool:
        return bool(self.known.all())

    @property
    def error_mm(self) -> float:
        """How deep fusion's wrong voxels would lie if they were spread evenly over the true boundaries."""
        spacing, truth = self.evidence.scan.grid.spacing_mm, self.truth
        area = sum(np.count_nonzero(np.diff(truth, axis=axis)) / spacing[axis] for axis in range(3))
        wrong = np.count_nonzero((truth != self.evidence.fused.winners) & self.known) / max(self.known.mean(), 1e-9)
        return float(wrong / max(area, 1e-9))
