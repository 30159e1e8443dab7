"""Segmenting training scans as if they were new, so that the classifiers and the confidence see real errors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.build import Population
from sesamoid.atlas.scan import Scan
from sesamoid.compute import Progress, each
from sesamoid.geometry.rotations import MIRROR
from sesamoid.geometry.transform import Transform
from sesamoid.landmarks.locator import Locator
from sesamoid.landmarks.training import folds_of
from sesamoid.model.confidence import mean_dice
from sesamoid.refine.augment import mismatched, rescanned
from sesamoid.refine.corrector import Rehearsal
from sesamoid.refine.evidence import Evidence

_VOXEL_BUDGET = 36_000_000  # of all rehearsals together: it bounds the time and memory of training
_MOST_REHEARSALS, _LEAST_REHEARSALS = 80, 4
_MISMATCH = 1.0


@dataclass(frozen=True, eq=False)
class Trial:
    """One training scan left out: how it fared before refining, and its rehearsals, the first of them unaltered."""

    fit: float
    dice: tuple[float, float]  # after locating and after matching
    rehearsals: list[Rehearsal]


def _left_out(population: Population, n: int) -> list[int]:
    """Return the examples to do without: the whole subject if another remains, else just this one, else none."""
    examples = population.examples
    relatives = [other for other, example in enumerate(examples) if example.subject == examples[n].subject]
    return next((group for group in (relatives, [n]) if len(group) < len(population.members.labels)), [])


def _trial(population: Population, locator: Locator, n: int, views: int, count: int) -> Trial:
    example, rng = population.examples[n], np.random.default_rng(n)
    atlas, grid = population.atlas(_left_out(population, n)), example.scan.grid
    turns = np.concatenate([locator.usual_turns, MIRROR @ locator.usual_turns])
    turns = turns[np.linalg.det(turns) * np.linalg.det(population.warps[n].linear) > 0]
    unseen = replace(locator.unseen_by(folds_of(population)[n]), usual_turns=turns, may_mirror=False, good_fit=-1.0)
    placement = unseen.locate(example.overview, atlas)
    matched = atlas.match(example.scan, placement.transform)

    def dice(transform: Transform) -> float:
        found = transform.inverse(grid).onto(atlas.grid).labels(atlas.votes.winners)
        return mean_dice(found[example.known], example.labels[example.known], count)

    def rehearsal(scan: Scan, transform: Transform) -> Rehearsal:
        box = atlas.box_in(grid, transform)
        evidence = Evidence.gather(atlas, atlas.standardise(scan, transform), transform)
        return Rehearsal(evidence, example.labels[box], example.known[box], example.subject)

    rehearsals = [rehearsal(example.scan, matched)]
    error_mm = max(rehearsals[0].error_mm(rehearsals[0].evidence.prior), 0.5 * atlas.grid.spacing_mm.min())
    for _ in range(1, views):
        rehearsals.append(
            rehearsal(
                rescanned(example.scan, example.labels, rng),
                mismatched(matched, _MISMATCH * error_mm * rng.uniform(0.3, 1.5), rng),
            )
        )
    return Trial(placement.fit, (dice(placement.transform), dice(matched)), rehearsals)


def rehearse(population: Population, atlas: Atlas, locator: Locator, count: int, progress: Progress) -> list[Trial]:
    """Return trials of as many examples as the budget allows, each in as many altered views."""
    wanted = int(np.clip(_VOXEL_BUDGET // atlas.grid.size, _LEAST_REHEARSALS, _MOST_REHEARSALS))
    chosen = np.unique(np.linspace(0, len(population.examples) - 1, wanted).round().astype(int)).tolist()
    views = max(wanted // len(chosen), 1)
    return each(
        lambda n: _trial(population, locator, n, views, count), chosen, progress=progress, step="Leaving each scan out"
    )
