"""The evidence that a result gives about itself. Each sign is 0 for a label that nothing speaks against."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sesamoid.geometry import BoolArray, FloatArray, IntArray
from sesamoid.geometry.votes import Votes
from sesamoid.measure.overlap import label_dice, mean_dice
from sesamoid.model.assess.usual import Usual
from sesamoid.model.stages import Refined

SIGNS = {
    "doubt": "the network is unsure of its boundary",
    "fusion": "the atlas and the network disagree on it",
    "alone": "the network finds something else without the atlas",
    "size": "its size is unlike that in the training scans",
    "intensity": "its intensity is unlike that in the training scans",
    "misfit": "the atlas fits this scan badly",
    "rival": "it could as well lie elsewhere",
    "edge": "it runs out of the region that was searched",
    "faint": "the scan hardly shows its outline",
}
"""Each sign's name, and what it says of a label."""

_HARDLY = 0.1  # in Dice
_OTHER_PLACE = 2  # a small disagreement is about the boundary, but a large one is about the place, and tells more
_UNVOUCHED = 4  # times as much a poor fit tells, where no network can vouch for the place by itself
_MOST_VOXELS = 400_000  # more are sampled
_SLIVER = 0.2  # of a label's usual volume
_USUAL_FAINTNESS = 0.08
_USUAL_SPREADS = 1.5  # a size within so many spreads of the usual says nothing
_USUAL_INTENSITY, _USUAL_MISFIT = 0.15, 0.25  # nor do these differences, in standardised intensity and as a share


@dataclass(frozen=True, eq=False)
class Signs:
    """`values` (label, sign), the labels that are `expected` in view, and the whole anatomy's size over the usual.

    `unseen` are the expected labels in whose place the network, by itself if it can, finds hardly anything.
    """

    values: FloatArray
    expected: BoolArray
    unseen: BoolArray
    size_ratio: float


def _sampled(array: NDArray[Any], leading: int = 0) -> NDArray[Any]:
    """Return evenly spread voxels. A stride that shared a factor with a row's length would meet only a few planes."""
    flat = array.reshape(*array.shape[:leading], -1)
    size = flat.shape[-1]
    stride = next(n for n in itertools.count(size // _MOST_VOXELS * 2 + 1) if math.gcd(n, size) == 1)
    return flat[..., ::stride]


def _expected_dice(votes: Votes, count: int) -> FloatArray:
    """Return each label's Dice with the truth, were that drawn from the result's own probabilities."""
    labels, shares = _sampled(votes.labels, 1), _sampled(votes.shares, 1)
    sizes = np.bincount(labels[0], minlength=count) + np.bincount(labels.ravel(), shares.ravel(), count)
    return np.asarray(2 * np.bincount(labels[0], shares[0], count) / np.maximum(sizes, 1))


def sureness(votes: Votes, prior: Votes) -> float:
    """Return the mean of two stand-ins for Dice: what the probabilities expect, and the overlap with fusion."""
    expected = _expected_dice(votes, int(votes.labels.max()) + 1)[1:]
    if not expected.any():
        return 0.0
    return float(expected[expected > 0].mean() + mean_dice(_sampled(votes.winners), _sampled(prior.winners))) / 2


def misfit(fit: float, usual: Usual) -> float:
    """Return by what share of the usual fit this one falls unusually short."""
    return float(np.clip(1 - fit / max(usual.fit, 1e-3) - _USUAL_MISFIT, 0, 1))


def _on_faces(labels: IntArray, count: int) -> BoolArray:
    faces = [labels.take(end, axis).ravel() for axis in range(3) for end in (0, -1)]
    return np.bincount(np.concatenate(faces), minlength=count) > 0


def signs_of(
    refined: Refined,
    usual: Usual,
    *,
    fit: float,
    faintness: FloatArray,
    class_of: IntArray,
    rival: IntArray | None,
    closeness: float,
) -> Signs:
    """Return the signs of a result.

    `fit` and `faintness` are the atlas's. `rival` holds another result's labels on the same grid, which count by their
    `closeness`.
    """
    count, scan = len(class_of), refined.region.scan
    found, prior = _sampled(refined.votes.winners), _sampled(refined.prior.winners)
    voxels = np.bincount(found, minlength=count)
    voxel_mm3 = scan.grid.voxel_mm3 * scan.grid.size / len(found)
    expected = (voxels + np.bincount(prior, minlength=count) > 0) & (np.arange(count) > 0)

    # A label that the field of view cuts may be too small. But of a sliver, nobody can tell whether it is in view.
    cut = _on_faces(refined.prior.winners, count)
    log_sizes = np.log(np.maximum(voxels, 0.5) * voxel_mm3 / np.maximum(usual.volumes_mm3, 1e-9))
    slivers = np.minimum(log_sizes - np.log(_SLIVER), 0) * cut
    log_sizes = np.where(cut, np.maximum(log_sizes, 0), log_sizes)
    odd_size = np.clip(np.maximum(np.abs(log_sizes) - _USUAL_SPREADS * usual.spreads, -slivers), 0, 1)
    weights = usual.volumes_mm3 * (voxels > 0)
    size_ratio = float(np.exp(np.average(log_sizes, weights=weights))) if weights.any() else 1.0

    means = np.transpose([np.bincount(found, channel, count) for channel in _sampled(scan.volume, 1)])
    gaps = np.abs(means / np.maximum(voxels, 1)[:, None] - usual.intensities).max(axis=1)
    alone: FloatArray = np.ones(count)
    unseen, poor_fit = voxels == 0, misfit(fit, usual) * (_UNVOUCHED if refined.alone is None else 1)
    if refined.alone is not None:
        proposed = _sampled(refined.alone.winners)
        alone = label_dice(class_of[found], proposed, count)[class_of]
        renamed = 2 * np.bincount(found[proposed > 0], minlength=count) > voxels
        unseen = (alone < _HARDLY) & ~renamed & ~np.isin(np.arange(count), refined.diseased)
        if refined.region.other_contrast and prior.any():  # the atlas cannot fit, but the network may see its shape
            poor_fit *= 1 - float(np.mean(proposed[prior > 0] > 0)) ** 2
    signs = {
        "doubt": 1 - _expected_dice(refined.votes, count),
        "fusion": 1 - label_dice(found, prior, count),
        "alone": (1 - alone) * (1 + _OTHER_PLACE * (1 - alone)),
        "size": odd_size * (1 + odd_size),
        "intensity": np.clip(gaps - _USUAL_INTENSITY, 0, 1),
        "misfit": np.full(count, poor_fit),
        "rival": np.zeros(count) if rival is None else closeness * (1 - label_dice(found, _sampled(rival), count)),
        "edge": _on_faces(refined.votes.winners, count) & ~cut,
        "faint": np.clip(faintness - _USUAL_FAINTNESS, 0, 1),
    }
    return Signs(np.stack([signs[name] for name in SIGNS], axis=1), expected, unseen & expected, size_ratio)
