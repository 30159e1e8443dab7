"""Rounds of classifiers that move each label's boundary to where the image puts it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sesamoid.compute import Progress, each, no_progress
from sesamoid.forest import BoostedTrees
from sesamoid.geometry import BoolArray, FloatArray, IntArray
from sesamoid.geometry.votes import Votes
from sesamoid.refine.evidence import Evidence
from sesamoid.refine.features import Band, Opinion

_ROUNDS = 2
_SAMPLES = 400_000
_TREES, _RATE = 150, 0.1
_BAND_PER_ERROR = 2.5
_DEEPEST_ERROR = 8  # atlas voxels; beyond that a match has failed, and no band would mend it


@dataclass(frozen=True, eq=False)
class Round:
    """A classifier that decides the voxels within about `band_mm` of a boundary."""

    band_mm: float
    trees: BoostedTrees

    def __call__(self, evidence: Evidence, votes: Votes, count: int) -> Votes:
        opinion = Opinion.of(evidence, votes, count, self.band_mm)

        def decide(label: int) -> tuple[IntArray, FloatArray]:
            band = Band.of(opinion, label)
            share = (band.share > 0.5).astype(np.float32).ravel()
            odds = self.trees.log_odds(band.table(band.doubtful))
            share[band.doubtful] = 0.5 + 0.5 * np.tanh(odds / 2)
            kept = np.flatnonzero(share > 0.004)
            return np.ravel_multi_index(tuple(band.voxels(kept)), evidence.scan.grid.shape), share[kept]

        result = Votes.empty(evidence.scan.grid.shape)
        for label, found in zip(opinion.boxes, each(decide, opinion.boxes), strict=True):
            result.enter(label, *found)
        claimed = result.shares.sum(axis=0)
        np.divide(result.shares, np.maximum(claimed, 1), out=result.shares)
        result.enter(0, np.arange(claimed.size), 1 - claimed.ravel())
        return result


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A training scan, segmented as far as fusion as if it were new, and its true label indices."""

    evidence: Evidence
    truth: IntArray
    known: BoolArray
    subject: int

    def error_mm(self, votes: Votes) -> float:
        """Return how deep the wrong voxels would lie if they were spread evenly over the true boundaries."""
        spacing, truth = self.evidence.scan.grid.spacing_mm, self.truth
        area = sum(np.count_nonzero(np.diff(truth, axis=axis)) / spacing[axis] for axis in range(3))
        wrong = np.count_nonzero((truth != votes.winners) & self.known) / max(self.known.mean(), 1e-9)
        return float(min(wrong / max(area, 1e-9), _DEEPEST_ERROR * self.evidence.step_mm))


def _samples(rehearsal: Rehearsal, opinion: Opinion, wanted: int, seed: int) -> tuple[IntArray, BoolArray]:
    """Return about `wanted` voxels' features and truth. Small labels get more than their share, as Dice gives them."""
    rng, tables, truths = np.random.default_rng(seed), [], []
    sizes = np.sqrt([np.prod([part.stop - part.start for part in box]) for box in opinion.boxes.values()])
    for label, size in zip(opinion.boxes, sizes, strict=True):
        band = Band.of(opinion, label)
        known = band.doubtful[rehearsal.known[band.box].ravel()[band.doubtful]]
        chosen = np.sort(rng.permutation(known)[: int(wanted * size / sizes.sum()) + 1])
        tables.append(band.table(chosen))
        truths.append(rehearsal.truth[band.box].ravel()[chosen] == label)
    return np.hstack(tables), np.concatenate(truths)


def _train_round(
    rehearsals: Sequence[Rehearsal], votes: Sequence[Votes], count: int, progress: Progress
) -> tuple[Round, list[Votes]]:
    everyone = range(len(rehearsals))
    error_mm = float(np.quantile(each(lambda n: rehearsals[n].error_mm(votes[n]), everyone), 0.75))
    band_mm = max(_BAND_PER_ERROR * error_mm, rehearsals[0].evidence.step_mm)

    def samples(n: int) -> tuple[IntArray, BoolArray]:
        return _samples(
            rehearsals[n], Opinion.of(rehearsals[n].evidence, votes[n], count, band_mm), _SAMPLES // len(votes), n
        )

    tables, truths = zip(*each(samples, everyone), strict=True)
    learned = Round(band_mm, BoostedTrees.grow(np.hstack(tables), np.concatenate(truths), trees=_TREES, rate=_RATE))
    return learned, each(
        lambda n: learned(rehearsals[n].evidence, votes[n], count),
        everyone,
        progress=progress,
        step="Learning the boundaries",
    )


def train_rounds(
    rehearsals: Sequence[Rehearsal], count: int, *, progress: Progress = no_progress
) -> tuple[tuple[Round, ...], list[Votes]]:
    """Return the rounds, each trained on what the one before leaves, and what the last makes of each rehearsal."""
    votes, rounds = [rehearsal.evidence.fused for rehearsal in rehearsals], []
    for _ in range(_ROUNDS):
        learned, votes = _train_round(rehearsals, votes, count, progress)
        rounds.append(learned)
    return tuple(rounds), votes
