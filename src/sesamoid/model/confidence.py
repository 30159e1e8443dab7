"""How far to trust a result, judged against how the training scans fared when each was left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sesamoid.geometry import IntArray
from sesamoid.geometry.votes import Votes

Status = Literal["ok", "review", "failed"]


def mean_dice(found: IntArray, truth: IntArray, count: int) -> float:
    """Return the mean Dice over the label indices that `truth` holds."""
    in_found, in_truth, in_both = (
        np.bincount(x.ravel(), minlength=count)[1:] for x in (found, truth, truth[found == truth])
    )
    return float(np.mean(2 * in_both[in_truth > 0] / (in_found + in_truth)[in_truth > 0])) if in_truth.any() else 0.0


@dataclass(frozen=True)
class Calibration:
    fit: float
    dice: tuple[float, ...]

    def judge(self, stage: int, fit: float) -> tuple[float, Status, str]:
        ratio = fit / min(self.fit, 0.75)
        dice = self.dice[stage] * float(np.clip((ratio - 0.4) / 0.5, 0, 1))
        return dice, "ok" if ratio > 0.75 else "review", "" if ratio > 0.75 else "the scan is unlike the atlas"
