"""From predicted Dice to a status, and a message that names the label and the reason."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sesamoid.geometry import BoolArray, IntArray
from sesamoid.model.assess.estimator import Assessment, Estimator
from sesamoid.model.assess.signs import SIGNS
from sesamoid.model.stages import Instance

Status = Literal["ok", "review", "failed"]

OK_DICE, FAILED_DICE = 0.75, 0.25
"""Of the predicted mean: at least the first is `ok`, and under the second `failed`."""
_FURTHER_INSTANCE = 0.5  # a second instance is kept from this predicted Dice on, and else only mentioned
_WRONG_LABEL, _RELIABLE_LABEL = (
    0.55,
    0.7,
)  # one label under the first is enough for `review`, if it usually has the second
_ODD_SIZE_SPREADS = 3.0  # Dice cannot show a wrong voxel size, but the anatomy's size can
_MOST_NAMED = 3
_FEW_SUBJECTS = 2


@dataclass(frozen=True, eq=False)
class Verdict:
    """The instances that are `kept`, the labels that are `absent` from each, and the predicted Dice by label index."""

    kept: Sequence[Instance]
    absent: Sequence[BoolArray]
    label_dice: Mapping[int, float]
    confidence: float
    status: Status
    message: str


def judge(
    instances: Sequence[Instance], estimator: Estimator, index_of: Callable[[Instance], IntArray], titles: Sequence[str]
) -> Verdict:
    """Return the verdict on a scan's instances, the surest first.

    `index_of` gives the label index that each of the atlas's stands for in an instance, and `titles` their names.
    """
    first, *others = instances
    kept = [first, *(other for other in others if other.assessment.mean >= _FURTHER_INSTANCE)]
    absent = [one.assessment.signs.unseen & (one.assessment.dice < FAILED_DICE) for one in kept]
    label_dice: dict[int, float] = {}
    reasons: list[str] = []
    for instance, missing in zip(kept, absent, strict=True):
        assessment, indices = instance.assessment, index_of(instance).tolist()
        for label in np.flatnonzero(assessment.signs.expected):
            label_dice[indices[label]] = min(float(assessment.dice[label]), label_dice.get(indices[label], 1))
        reasons += _reasons(assessment, missing, estimator, [titles[index] for index in indices])
        if instance.refined and instance.refined.diseased:
            which = ", ".join(titles[indices[label]] for label in instance.refined.diseased)
            reasons.append(f"Check {which}: it looks like another tissue, or is gone, so the atlas outlined it.")
    if any(one.refined and one.refined.region.other_contrast for one in kept):
        reasons.append("Its contrast is unlike that of the labelled scans.")
    if len(kept) < len(instances):
        reasons.append("Something like the anatomy lies elsewhere in the scan too, and is left out.")
    if reasons and estimator.subjects < _FEW_SUBJECTS:
        reasons.append(
            f"With so few subjects to check it on, a prediction may be off by {estimator.error:.2f} or more."
        )

    confidence = float(np.mean([instance.assessment.mean for instance in kept]))
    if confidence < FAILED_DICE:
        message = "the anatomy was not found: the scan is unlike those that the model learned from."
        return Verdict(kept, absent, label_dice, confidence, "failed", message)
    return Verdict(kept, absent, label_dice, confidence, "review" if reasons else "ok", " ".join(reasons))


def _reasons(assessment: Assessment, absent: BoolArray, estimator: Estimator, titles: Sequence[str]) -> Iterator[str]:
    """Yield what speaks for looking at one instance."""
    usual, dice, signs = estimator.usual, assessment.dice, assessment.signs
    if absent.any():
        yield f"Not found, and left out: {', '.join(titles[label] for label in np.flatnonzero(absent).tolist())}."
    poor = signs.expected & ~absent & (dice < OK_DICE)
    if assessment.mean >= OK_DICE:
        poor &= (dice < _WRONG_LABEL) & (usual.label_dice >= _RELIABLE_LABEL)
    worst = [label for label in np.argsort(dice - usual.label_dice, kind="stable").tolist() if poor[label]]
    for label in worst[:_MOST_NAMED]:
        costs = assessment.costs[label]
        reason = list(SIGNS.values())[costs.argmax()] if costs.any() else "this method seldom does better"
        yield f"Check {titles[label]}: its predicted Dice is {dice[label]:.2f}, as {reason}."
    if len(worst) > _MOST_NAMED:
        yield f"{len(worst) - _MOST_NAMED} more label(s) are doubtful."
    if abs(np.log(signs.size_ratio)) > _ODD_SIZE_SPREADS * np.average(usual.spreads, weights=usual.volumes_mm3):
        yield f"The anatomy has {signs.size_ratio:.2g} times its usual volume. Check the scan's voxel size."
