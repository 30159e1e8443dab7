"""How far to trust a result, judged against how the training scans fared when each was left out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sesamoid.geometry.votes import Votes
from sesamoid.measure.overlap import mean_dice

Status = Literal["ok", "review", "failed"]

_STRIDE = 3  # every third voxel is plenty for a mean over labels
_DICE_PER_FIT, _DICE_PER_SURENESS = 0.5, 0.8
_GOOD_MISFIT, _GOOD_MARGINS = 0.3, (0.045, 0.07)  # a good fit is this share of the usual misfit worse, within limits
_BAD_MISFIT, _BAD_MARGIN = 3, 0.07  # where scans usually fit very well, a small drop is already telling
# Shares of the usual fit: the anatomy is surely not there; it probably is; no wrong anatomy was seen to fit so well.
_LOST, _FOUND, _BEYOND_DOUBT = 0.45, 0.75, 0.9
_REVIEW_DROPS = (0.07, 0.15)  # a result is flagged when twice as unsure as usual, within these limits


def sureness(votes: Votes, fused: Votes, count: int) -> float:
    """Return the mean of two stand-ins for Dice: what the probabilities expect, and the overlap with fusion."""
    labels, shares = (array.reshape(len(array), -1)[:, ::_STRIDE] for array in (votes.labels, votes.shares))
    chosen, hits = np.bincount(labels[0], minlength=count)[1:], np.bincount(labels[0], shares[0], count)[1:]
    if not chosen.any():
        return 0.0
    expected = np.mean(
        2 * hits[chosen > 0] / (chosen + np.bincount(labels.ravel(), shares.ravel(), count)[1:])[chosen > 0]
    )
    return float(expected + mean_dice(labels[0], fused.winners.ravel()[::_STRIDE])) / 2


@dataclass(frozen=True)
class Signs:
    """What a result says about itself: the atlas's fit and, after refining, its sureness."""

    fit: float
    sureness: float | None = None


@dataclass(frozen=True)
class Calibration:
    """The usual signs, and the usual Dice after each stage."""

    usual: Signs
    dice: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.dice) != 3 or self.usual.sureness is None:
            raise ValueError("a calibration needs a figure for each stage")

    @property
    def good_fit(self) -> float:
        """The fit past which no other pose need be tried."""
        return max(self.usual.fit - float(np.clip(_GOOD_MISFIT * (1 - self.usual.fit), *_GOOD_MARGINS)), 1e-3)

    def doubts(self, signs: Signs) -> bool:
        """Return whether the fit alone leaves it open that this is the right anatomy, so that sureness is needed."""
        return _LOST < self._likeness(signs) < _BEYOND_DOUBT

    def mismatched(self, signs: Signs) -> bool:
        """Return whether the atlas both fits poorly and is contradicted by the network."""
        return signs.fit < self.good_fit and self._unsure(signs)

    def judge(self, stage: int, signs: Signs) -> tuple[float, Status, str]:
        """Return the predicted Dice, the status, and the reason for one that is not "ok"."""
        change, unsure = _DICE_PER_FIT * (signs.fit - self.usual.fit), self._unsure(signs)
        if signs.sureness is not None and (unsure or stage == len(self.dice) - 1):
            change = -_DICE_PER_SURENESS * self._drop(signs) * (1 + unsure)
        found = float(np.clip((self._likeness(signs) - _LOST) / (_FOUND - _LOST), 0, 1))
        dice = float(np.clip(self.dice[stage] + change, 0, 1)) * found
        if found == 0:
            return 0.0, "failed", "the anatomy was not found: the scan is unlike those that the model learned from."
        if found < 1 or 1 - signs.fit > _BAD_MISFIT * (1 - self.usual.fit) + _BAD_MARGIN:
            return dice, "review", "the atlas fits this scan badly. Check that it shows the right anatomy."
        if unsure:
            return dice, "review", "the result is less sure than is usual for this model. Check the mask."
        return dice, "ok", ""

    def _drop(self, signs: Signs) -> float:
        return 0.0 if signs.sureness is None else (self.usual.sureness or 0) - signs.sureness

    def _unsure(self, signs: Signs) -> bool:
        return bool(self._drop(signs) > np.clip(1 - (self.usual.sureness or 0), *_REVIEW_DROPS))

    def _likeness(self, signs: Signs) -> float:
        return signs.fit / max(self.usual.fit, 1e-3)
