"""Segmenting training scans as if they were new, so that the corrector and the confidence see real errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.atlas.build import Population
from sesamoid.compute import Progress, each
from sesamoid.geometry.rotations import MIRROR
from sesamoid.geometry.transform import Transform
from sesamoid.landmarks.locator import Locator
from sesamoid.landmarks.training import folds_of
from sesamoid.measure.overlap import mean_dice
from sesamoid.model.confidence import Calibration, Signs, sureness
from sesamoid.refine.corrector import Corrector
from sesamoid.refine.evidence import Evidence, Rehearsal

_STRANGER_FIT = 0.88  # one subject fits itself better than this, and no one else does
_CALIBRATION_VOXELS = 10_000_000  # the network is run on about this much of the training scans


@dataclass(frozen=True, eq=False)
class Trial:
    """One training scan left out: how it fared before refining, and what there is to refine."""

    fit: float
    dice: tuple[float, float]  # after locating and after matching
    rehearsal: Rehearsal


def _left_out(population: Population, n: int) -> list[int]:
    """Return the examples to do without: the whole subject if another remains, else just this one, else none."""
    examples = population.examples
    relatives = [other for other, example in enumerate(examples) if example.subject == examples[n].subject]
    return next((group for group in (relatives, [n]) if len(group) < len(population.members.labels)), [])


def _trial(population: Population, locator: Locator, n: int) -> Trial:
    """Return how example `n` fares against the atlas without it, and a `locator` that has not seen it."""
    example = population.examples[n]
    atlas, grid = population.atlas(_left_out(population, n)), example.scan.grid
    turns = np.concatenate([locator.usual_turns, MIRROR @ locator.usual_turns])
    turns = turns[np.linalg.det(turns) * np.linalg.det(population.warps[n].linear) > 0]
    placement = replace(locator, usual_turns=turns).locate(example.overview, atlas)
    matched = atlas.match(example.scan, placement.transform)

    def dice(transform: Transform) -> float:
        found = transform.inverse(grid).onto(atlas.grid).labels(atlas.votes.winners)
        return mean_dice(found[example.known], example.labels[example.known])

    box = atlas.box_in(grid, matched)
    evidence, known = Evidence.gather(atlas, example.scan, matched), np.ascontiguousarray(example.known[box])
    rehearsal = Rehearsal(evidence, np.ascontiguousarray(example.labels[box]), known)
    return Trial(placement.fit, (dice(placement.transform), dice(matched)), rehearsal)


def rehearse(population: Population, locator: Locator, progress: Progress) -> list[Trial]:
    """Return a trial of each example."""
    unseen = [locator.unseen_by(fold) for fold in folds_of(population)]
    return each(
        lambda n: _trial(population, unseen[n], n), range(len(unseen)), progress=progress, step="Leaving each scan out"
    )


def calibrate(trials: Sequence[Trial], corrector: Corrector, count: int, *, alone: bool) -> Calibration:
    """Return what is usual for a new scan.

    The network has seen these scans and fusion has not, so a new scan's Dice is put halfway between theirs.
    """
    voxels = sum(trial.rehearsal.truth.size for trial in trials)
    full, sure = [], []
    for trial in trials[:: voxels // _CALIBRATION_VOXELS + 1]:
        evidence, truth, known = trial.rehearsal.evidence, trial.rehearsal.truth, trial.rehearsal.known
        votes = corrector(evidence)
        full += [mean_dice(found.winners[known], truth[known]) for found in (votes, evidence.fused)]
        sure.append(sureness(votes, evidence.fused, count))
    dice = (*np.mean([trial.dice for trial in trials], axis=0).tolist(), float(np.mean(full)))
    fit = min(float(np.median([trial.fit for trial in trials])), _STRANGER_FIT if alone else 1)
    return Calibration(Signs(fit, float(np.mean(sure))), dice)
