"""A labelled training scan, cut down to what training needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sesamoid.atlas.scan import Scan
from sesamoid.errors import DatasetError
from sesamoid.geometry import BoolArray, FloatArray, Grid, Image, IntArray, LabelMap, Points
from sesamoid.geometry.field_of_view import FieldOfView

_MARGIN = 0.5  # of the anatomy's size: room for the atlas's own margin in any pose
_OVERVIEW_VOXELS = 36  # across the anatomy
_CODE_LENGTH = 5
_SAMPLE = 20_000


def size_of(points_mm: Points) -> float:
    """Return the side of a cube that spreads as widely as the points do."""
    return float(2 * np.sqrt(points_mm.var(axis=0).sum()))


def label_codes(count: int) -> FloatArray:
    """Return a short vector for each label index, (length, count), so that label maps can be matched like images."""
    if count - 1 <= _CODE_LENGTH:
        return np.eye(count, dtype=np.float32)[1:]
    codes = np.random.default_rng(0).normal(size=(_CODE_LENGTH, count)).astype(np.float32)
    return codes / np.linalg.norm(codes, axis=0) * (np.arange(count) > 0)


def skipped_slices(labelled: BoolArray) -> BoolArray:
    """Return the voxels of slices that were passed over: along some axis, most labelled slices have none beside them.

    A real gap between structures is one gap among slices that otherwise follow each other, and stays background.
    """
    skipped = np.zeros(labelled.shape, bool)
    for axis in range(3):
        drawn = np.flatnonzero(labelled.any(axis=tuple({0, 1, 2} - {axis})))
        steps = np.diff(drawn)
        if len(steps) >= 2 and np.mean(steps > 1) > 0.5:
            reach = int(np.median(steps)) - 1  # the structure may end anywhere before the next slice looked at
            unseen = np.setdiff1d(
                np.arange(max(drawn[0] - reach, 0), min(drawn[-1] + reach + 1, labelled.shape[axis])), drawn
            )
            np.moveaxis(skipped, axis, 0)[unseen] = True
    return skipped


def _filled(labels: IntArray, known: BoolArray, grid: Grid) -> IntArray:
    """Return `labels` with each unknown voxel taken from the nearest known one."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~known, grid.spacing_mm, return_distances=False, return_indices=True)
    return np.asarray(labels[tuple(nearest)])


@dataclass(frozen=True, eq=False)
class Example:
    """The scan round its anatomy, with label indices that are a guess where not `known`, and all of it in `overview`.

    Scans of one `subject` are left out together. `landmarks_mm` are the user's own, if any.
    """

    scan: Scan
    labels: IntArray
    known: BoolArray
    overview: Scan
    subject: int
    landmarks_mm: Points | None = None

    @classmethod
    def of(
        cls, image: Image, labels: LabelMap, *, ignore: int | None = None, subject: int = 0
    ) -> tuple[Example, IntArray]:
        """Return the example, and the label value behind each of its label indices."""
        view = FieldOfView.of(image)
        scan, data = Scan.of(image, view), view.arrangement.view(labels.data)[view.box]
        known = np.ones(data.shape, bool) if ignore is None else data != ignore
        labelled = (data != 0) & known
        if not labelled.any():
            raise DatasetError("nothing is labelled. Label it, or take it out of the data set.")
        known &= ~skipped_slices(labelled)
        if view.padding is not None:
            known &= ~view.padding[view.box] | labelled
        points = scan.grid.to_world(np.argwhere(labelled))
        size_mm = max(size_of(points), 4 * scan.grid.spacing_mm.min())
        box = scan.grid.box_around(points, _MARGIN * size_mm)
        data, known, near = data[box] * labelled[box], np.ascontiguousarray(known[box]), scan.crop(box)
        values = np.r_[0, LabelMap(data, near.grid).values]
        order = np.argsort(values)
        indices = order.astype(np.uint16)[np.searchsorted(values, data, sorter=order)]
        indices = indices if known.all() else _filled(indices, known, near.grid)
        return cls(
            near, np.ascontiguousarray(indices), known, scan.coarsened(size_mm / _OVERVIEW_VOXELS), subject
        ), values

    def relabelled(self, new_index: IntArray) -> Example:
        return replace(self, labels=new_index.astype(np.uint16)[self.labels])

    @cached_property
    def volumes(self) -> IntArray:
        """The voxels of each label index, up to the highest present."""
        return np.bincount(self.labels.ravel())

    @cached_property
    def points_mm(self) -> Points:
        """A sample of the labelled voxels."""
        flat = np.flatnonzero(self.labels)
        chosen = np.random.default_rng(0).choice(flat, min(len(flat), _SAMPLE), replace=False)
        return self.scan.grid.to_world(np.stack(np.unravel_index(chosen, self.labels.shape), axis=1))
