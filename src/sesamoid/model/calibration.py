"""Fitting the estimator on held-out scans, as they are and spoiled on purpose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from sesamoid.atlas.build import Population
from sesamoid.atlas.example import Example
from sesamoid.atlas.working import WorkingImage
from sesamoid.compute import Progress, each
from sesamoid.geometry import affine_of
from sesamoid.geometry.rotations import from_rotvec
from sesamoid.geometry.transform import Transform
from sesamoid.model.assess import Estimator
from sesamoid.model.assess.estimator import Trial
from sesamoid.model.leave_one_out import Reader, on_grid_of, true_dice, without
from sesamoid.model.pipeline import Pipeline
from sesamoid.model.stages import Located
from sesamoid.network import augment

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.25, 6  # of the subjects; and scans, which each take several runs
_VOXELS, _MOST_TRIALS = 12_000_000, 24  # the pipeline is run on about this much of the atlas
_MISPLACED, _MISROTATED = 0.2, 0.3  # sigmas: as a share of the anatomy's size, and in radians
_SPOILS = ("none", "misplaced", "contrast", "erased")


def held_out_subjects(examples: Sequence[Example]) -> set[int]:
    """Return the subjects that the network does without at first, evenly spaced; none if there is only one."""
    subjects = sorted({example.subject for example in examples})
    count = min(max(round(_HELD_OUT_SHARE * len(subjects)), 1), _MOST_HELD_OUT, len(subjects) - 1)
    return {subjects[(2 * n + 1) * len(subjects) // (2 * count)] for n in range(count)}


def _erased(scan: WorkingImage, example: Example, rng: Generator) -> tuple[WorkingImage, Example]:
    """Return the scan with a ball of its anatomy painted out, and the truth without that."""
    centre, radius_mm = rng.choice(example.points_mm), rng.uniform(0.8, 1.5) * example.points_mm.std(axis=0).max()
    in_scan, in_truth = (
        np.linalg.norm(one.grid.points_mm() - centre, axis=3) < radius_mm for one in (scan, example.scan)
    )
    blank = augment.noise(np.broadcast_to(scan.volume.mean(axis=(1, 2, 3), keepdims=True), scan.volume.shape), rng, 1.0)
    return replace(scan, volume=np.where(in_scan, blank, scan.volume)), replace(
        example, labels=example.labels * ~in_truth
    )


def _misplaced(located: Located, size_mm: float, rng: Generator) -> Located:
    """Return only the best placement, moved and rotated, so that the match starts from the wrong pose."""
    placement = located.rivals[0]
    centre, rotation = placement.points_mm.mean(axis=0), from_rotvec(rng.normal(0, _MISROTATED, 3))
    move = affine_of(rotation, centre - rotation @ centre + rng.normal(0, _MISPLACED * size_mm, 3))
    moved = Transform(placement.transform.grid, move @ placement.transform.linear, placement.transform.field)
    return replace(located, rivals=[replace(placement, transform=moved)])


def _trial(pipeline: Pipeline, example: Example, scan: WorkingImage, spoil: str, rng: Generator) -> Trial:
    if spoil == "contrast":
        scan = replace(scan, volume=augment.noise(augment.contrast(scan.volume, rng), rng, 2.0))
    elif spoil == "erased":
        scan, example = _erased(scan, example, rng)
    located = pipeline.locate(scan, widen=False)[0]
    if spoil == "misplaced":
        located = _misplaced(located, pipeline.locator.size_mm, rng)
        wrong = located.rivals[0]
        located = replace(located, rivals=[replace(wrong, fit=pipeline.atlas.fit(scan, wrong.transform))])
    instance = pipeline.finish(scan, located)
    assert instance.refined is not None
    found = on_grid_of(example, instance.refined.votes.winners, instance.refined.region.scan.grid)
    dice = true_dice(example, found, len(instance.assessment.dice))
    if spoil == "erased":  # a label that is drawn where none is left is wrong
        dice[np.setdiff1d(found[example.known], [0, *np.flatnonzero(example.volumes)])] = 0
    return Trial(instance.assessment.signs, dice, spoil != "none")


def calibrate(
    pipeline: Pipeline, population: Population, held_out: Sequence[int], read: Reader, progress: Progress
) -> Estimator:
    """Return the estimator fitted on the examples numbered in `held_out`, which the pipeline's network has not seen."""
    held_out = held_out[:: -(-len(held_out) // _MOST_HELD_OUT)]
    effort = min(pipeline.plan.options.effort, 1)
    most = int(np.clip(_VOXELS // pipeline.atlas.grid.size, 2, max(_MOST_TRIALS * effort, 2)))
    jobs = [(n, spoil) for spoil in _SPOILS for n in held_out][:most]

    def run(job: tuple[int, str]) -> Trial:
        example, rng = population.examples[job[0]], np.random.default_rng([job[0], _SPOILS.index(job[1])])
        scan = pipeline.refiner.smoothed(read(example))
        return _trial(without(pipeline, population, job[0]), example, scan, job[1], rng)

    trials = each(run, jobs, progress=progress, step="Calibrating")
    estimator = pipeline.estimator.fitted(trials, len({population.examples[n].subject for n, _ in jobs}))
    scores = np.ma.masked_invalid([trial.dice for trial in trials if not trial.spoiled])
    usual, mean = estimator.usual, float(scores.mean())
    return replace(
        estimator, usual=replace(usual, dice=(*usual.dice[:2], mean), label_dice=scores.mean(axis=0).filled(mean))
    )
