"""What segmenting a scan gives, and putting the stages' results back on the scan's own grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sesamoid.geometry import Image, IntArray, LabelMap, Landmarks
from sesamoid.geometry.arrange import Arrangement
from sesamoid.geometry.votes import Votes
from sesamoid.model.confidence import Status

Method = Literal["landmarks", "atlas", "full"]
METHODS: tuple[Method, ...] = ("landmarks", "atlas", "full")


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


def as_label_map(
    indices: IntArray, values: IntArray, names: Mapping[int, str], arrangement: Arrangement, box: tuple[slice, ...]
) -> LabelMap:
    """Return label indices in a box of the rearranged scan as values on its original grid."""
    narrow = values.astype(np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max())))
    data = np.zeros(arrangement.original.shape, narrow.dtype, order="F")
    arrangement.view(data)[box] = narrow.take(indices)
    return LabelMap(data, arrangement.original, names)


def as_probabilities(votes: Votes, channel_of: IntArray, arrangement: Arrangement, box: tuple[slice, ...]) -> Image:
    """Return votes in a box of the rearranged scan as one channel a label, on its original grid."""
    data = np.zeros((*arrangement.original.shape, len(channel_of)), np.float32, order="F")
    channels, total = arrangement.view(np.moveaxis(data, 3, 0)), votes.shares.sum(axis=0)
    channels[0] = 1
    for label, channel in enumerate(channel_of):
        channels[channel][box] = votes.share_of(label) / total
    return Image(data, arrangement.original)


def cut_values(labels: LabelMap) -> tuple[int, ...]:
    """Return the values that touch a face of the grid."""
    faces = [np.moveaxis(labels.data, axis, 0)[[0, -1]].ravel() for axis in range(3)]
    return tuple(int(value) for value in np.unique(np.concatenate(faces)) if value)
