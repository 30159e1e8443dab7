"""Predicting each label's Dice from a result's signs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sesamoid.geometry import FloatArray
from sesamoid.model.assess.signs import SIGNS, Signs, misfit
from sesamoid.model.assess.usual import Usual
from sesamoid.model.stages import METHODS, Method

_PRIOR_WEIGHTS = {
    "doubt": 0.65,
    "fusion": 0.08,
    "alone": 0.2,
    "size": 0.25,
    "intensity": 0.3,
    "misfit": 0.6,
    "rival": 0.3,
    "edge": 0.02,
    "faint": 1.5,
}
_PRIOR_BASELINE = 0.02
"""The Dice that each sign costs, and that is lost with none, before any result of this anatomy has been seen."""
# The trials' network is half trained, and its signs overstate its errors. No sign shows how people differ in drawing.
_LEAST_BASELINE = 0.02
_PRIOR_STRENGTH = 0.6  # in results: a weight moves from its prior only where its sign has been large in several
_LEAST_OF_PRIOR = 0.7  # a few trials can show that a sign costs more than was thought, but not that it is harmless
_BASELINE_STRENGTH = 2.0  # in unspoiled results
_MOST_BIAS = 0.1  # a result that is further off than this is a disaster, and says nothing of the usual ones
_UNTRIED_ERROR = 0.1  # of a prediction that no unseen subject has checked

_GOOD_MISFIT, _GOOD_MARGINS = 0.3, (0.045, 0.07)  # a good fit is this share of the usual misfit worse, within limits
_BEYOND_DOUBT = 0.9  # of the usual fit: no wrong anatomy was seen to fit so well
_UNSURE_DROPS = (0.07, 0.15)  # a result is unsure when twice as unsure as usual, within these limits


@dataclass(frozen=True, eq=False)
class Assessment:
    """The predicted `dice` of each label index, what each sign cost it (label, sign), and the signs."""

    dice: FloatArray
    costs: FloatArray
    signs: Signs

    @property
    def mean(self) -> float:
        """The predicted mean Dice of the labels that are expected in view."""
        return float(self.dice[self.signs.expected].mean()) if self.signs.expected.any() else 0.0


class Trial(NamedTuple):
    """A result whose truth is known: its signs, each label's Dice (NaN if it has none), and whether it was spoiled."""

    signs: Signs
    dice: FloatArray
    spoiled: bool


@dataclass(frozen=True, eq=False)
class Estimator:
    """A label's Dice is predicted as 1, less its `baselines[label]` and the signs times their `weights`.

    `error` is how far off that usually is, and `subjects` how many unseen ones it was fitted on.
    """

    usual: Usual
    weights: FloatArray
    baselines: FloatArray
    error: float
    subjects: int

    def __post_init__(self) -> None:
        if self.weights.shape != (len(SIGNS),) or self.baselines.shape != self.usual.volumes_mm3.shape:
            raise ValueError("an estimator needs a weight for each sign, and a baseline for each label")

    @classmethod
    def untried(cls, usual: Usual) -> Estimator:
        """Return the estimator that holds for anatomies in general."""
        weights = np.array([_PRIOR_WEIGHTS[name] for name in SIGNS])
        return cls(usual, weights, np.full(len(usual.volumes_mm3), _PRIOR_BASELINE), _UNTRIED_ERROR, 0)

    def fitted(self, trials: Sequence[Trial], subjects: int) -> Estimator:
        """Return the estimator moved towards some trials, by ridge regression with a floor under each weight."""
        from scipy.optimize import nnls

        scored = [trial.signs.expected & ~np.isnan(trial.dice) for trial in trials]
        pairs = [(trial, rows) for trial, rows in zip(trials, scored, strict=True) if rows.any()]
        clean = [(trial, rows) for trial, rows in pairs if not trial.spoiled]
        if not clean:
            return self
        # Each trial counts once, however many labels it has. Each label's own bias is fitted beside the weights.
        count = len(self.baselines)
        design = [
            np.c_[trial.signs.values, np.eye(count), -np.eye(count)][rows] / np.sqrt(rows.sum())
            for trial, rows in pairs
        ]
        losses = [(1 - trial.dice - self.baselines)[rows] / np.sqrt(rows.sum()) for trial, rows in pairs]
        pulls = np.sqrt(np.r_[np.full(len(SIGNS), _PRIOR_STRENGTH), np.full(2 * count, _BASELINE_STRENGTH)])
        priors = np.r_[self.weights, np.zeros(2 * count)]
        system, floors = np.vstack([*design, np.diag(pulls)]), _LEAST_OF_PRIOR * priors
        weights = (floors + nnls(system, np.concatenate([*losses, pulls * priors]) - system @ floors)[0])[: len(SIGNS)]

        rest = np.ma.masked_array(
            [1 - trial.dice - trial.signs.values @ weights - self.baselines for trial, _ in clean],
            [~rows for _, rows in clean],
        )
        rest = np.ma.clip(rest, -_MOST_BIAS, _MOST_BIAS)
        trust = subjects / (subjects + _BASELINE_STRENGTH)
        shared = trust * float(np.ma.median(rest))
        own = trust * np.ma.filled(np.ma.median(rest - shared, axis=0), 0)
        missed = float(np.abs((rest - shared - own).mean(axis=1)).mean())
        error = trust * missed + (1 - trust) * self.error
        return Estimator(
            self.usual, weights, np.maximum(self.baselines + shared + own, _LEAST_BASELINE), error, subjects
        )

    def assess(self, signs: Signs) -> Assessment:
        costs = signs.values * self.weights
        return Assessment(np.clip(1 - self.baselines - costs.sum(axis=1), 0, 1), costs, signs)

    def unrefined(self, fit: float, stage: Method) -> Assessment:
        """Return the assessment of a stage whose fit leaves no doubt: its usual Dice, moved with the fit."""
        count, usual = len(self.baselines), self.usual
        signs = Signs(np.zeros((count, len(SIGNS))), usual.volumes_mm3 > 0, np.zeros(count, bool), 1.0)
        signs.values[:, list(SIGNS).index("misfit")] = misfit(fit, usual)
        shortfall = usual.dice[-1] - usual.dice[METHODS.index(stage)]
        dice = np.clip(usual.label_dice - shortfall + (fit - usual.fit) / 2, 0, 1)
        return Assessment(dice, signs.values * self.weights, signs)

    @property
    def good_fit(self) -> float:
        """The fit past which no other pose need be tried."""
        return max(self.usual.fit - float(np.clip(_GOOD_MISFIT * (1 - self.usual.fit), *_GOOD_MARGINS)), 1e-3)

    def doubts(self, fit: float) -> bool:
        """Return whether a fit leaves it open that this is the right anatomy."""
        return fit < _BEYOND_DOUBT * self.usual.fit

    def contradicted(self, fit: float, sureness: float) -> bool:
        """Return whether the atlas both fits poorly and leaves the network far less sure than usual."""
        return bool(
            fit < self.good_fit and self.usual.sureness - sureness > np.clip(1 - self.usual.sureness, *_UNSURE_DROPS)
        )
