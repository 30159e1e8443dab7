"""What segmenting a scan gives, and putting the stages' results back on the scan's own grid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sesamoid.geometry import Grid, Image, IntArray, LabelMap, Landmarks, Transform
from sesamoid.geometry.field_of_view import FieldOfView
from sesamoid.geometry.votes import Votes
from sesamoid.model.confidence import Status

Method = Literal["landmarks", "atlas", "full"]
METHODS: tuple[Method, ...] = ("landmarks", "atlas", "full")
_SLAB_PLANES = 16


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A scan's labels, on its own grid and with the training set's values.

    `confidence` is the predicted mean Dice, and `message` says why a `status` is not "ok". `cut` lists the values of
    structures that reach the edge of the field of view. `probabilities` has a channel for background, then one for each
    of the model's values. `stages` holds the labels after each method, if asked for.
    """

    labels: LabelMap
    landmarks: Landmarks
    confidence: float
    status: Status
    message: str
    cut: tuple[int, ...]
    regions: LabelMap | None
    probabilities: Image | None
    stages: Mapping[str, LabelMap]


@dataclass(frozen=True, eq=False)
class Labelling:
    """Label probabilities on a `grid` over a box of the rearranged scan: the scan's own voxels, or coarser ones."""

    votes: Votes
    grid: Grid
    view: FieldOfView

    def labels(self, values: IntArray, names: Mapping[int, str]) -> LabelMap:
        """Return the likeliest label indices as `values`, on the scan's original grid."""
        narrow = values.astype(np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max())))
        data = np.zeros(self.view.arrangement.original.shape, narrow.dtype, order="F")
        for slab, votes in self._slabs():
            self.view.arrangement.view(data)[slab] = narrow.take(votes.winners)
        return LabelMap(data, self.view.arrangement.original, names)

    def probabilities(self, channel_of: IntArray) -> Image:
        """Return one channel a label, on the scan's original grid."""
        data = np.zeros((*self.view.arrangement.original.shape, len(channel_of)), np.float32, order="F")
        channels = self.view.arrangement.view(np.moveaxis(data, 3, 0))
        channels[0] = 1
        for slab, votes in self._slabs():
            total = votes.shares.sum(axis=0)
            for label, channel in enumerate(channel_of):
                channels[channel][slab] = votes.share_of(label) / total
        return Image(data, self.view.arrangement.original)

    def _slabs(self) -> Iterator[tuple[tuple[slice, ...], Votes]]:
        """Yield the votes at the scan's own voxels, with background wherever those are padding."""
        padding = self.view.padding
        for slab, votes in self._interpolated():
            yield slab, votes if padding is None else Votes(votes.labels * ~padding[slab], votes.shares)

    def _interpolated(self) -> Iterator[tuple[tuple[slice, ...], Votes]]:
        """Yield the votes at the scan's own voxels: in a few planes at a time, if they must be interpolated."""
        whole = self.view.arrangement.grid
        planes, *rest = box = whole.box_under(self.grid)
        if self.grid.matches(whole.crop(box)):
            yield box, self.votes
            return
        for low in range(planes.start, planes.stop, _SLAB_PLANES):
            slab = (slice(low, min(low + _SLAB_PLANES, planes.stop)), *rest)
            yield slab, self.votes.through(Transform.affine(whole.crop(slab), np.eye(4)).onto(self.grid))
