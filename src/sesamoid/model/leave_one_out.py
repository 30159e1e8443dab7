"""Running the pipeline on training scans as if they were new, so that the network and the estimator see real errors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.atlas.build import Population
from sesamoid.atlas.example import Example
from sesamoid.atlas.working import WorkingImage
from sesamoid.geometry import FloatArray, Grid, IntArray
from sesamoid.geometry.rotations import MIRROR
from sesamoid.geometry.transform import Transform
from sesamoid.landmarks.training import folds_of
from sesamoid.measure.overlap import label_dice
from sesamoid.model.pipeline import Pipeline
from sesamoid.refine.samples import Sample, centres_amid, centres_in

_ENOUGH_TO_COMPARE = 3
_ODD_FIT, _ODD_DICE, _ODD_VOLUME = 0.55, 0.45, 2.5  # as ratios to the median of the training scans
_ODD_MEAN, _ODD_DICE_ALONE = 0.88, 0.05  # among many labels a few are poor by chance, unless the whole case is
_RELIABLE_DICE = 0.6  # a label that fusion usually finds this well can tell against a case

Reader = Callable[[Example], WorkingImage]
"""Reads the whole of an example's scan again."""


@dataclass(frozen=True, eq=False)
class LeftOut:
    """How a training scan fared without its own labels: the atlas's `fit`, and the sample that it gives the network.

    `dice` is (stage, label), after locating, matching and fusion, with NaN for labels that the scan does not have.
    `error_mm` is how deep fusion's wrong voxels would lie if they were spread evenly over the true boundaries.
    """

    fit: float
    dice: FloatArray
    error_mm: float
    sample: Sample


def without(pipeline: Pipeline, population: Population, n: int) -> Pipeline:
    """Return the pipeline whose atlas and detectors have not seen example `n`, nor its subject if another remains."""
    examples = population.examples
    relatives = [other for other, example in enumerate(examples) if example.subject == examples[n].subject]
    left_out = next((group for group in (relatives, [n]) if len(group) < len(population.members.labels)), [])
    locator = pipeline.locator.unseen_by(folds_of(population)[n])
    rotations = np.concatenate([locator.usual_rotations, MIRROR @ locator.usual_rotations])
    same_hand = np.linalg.det(rotations) * np.linalg.det(population.warps[n].linear) > 0
    locator = replace(locator, usual_rotations=rotations[same_hand])
    return replace(pipeline, locator=locator, atlas=population.atlas(left_out))


def on_grid_of(example: Example, labels: IntArray, grid: Grid) -> IntArray:
    """Return label indices on an example's own grid, with background beyond theirs."""
    lookup = Transform.affine(example.scan.grid, np.eye(4)).onto(grid)
    return np.asarray(lookup.labels(labels) * lookup.inside())


def true_dice(example: Example, found: IntArray, count: int) -> FloatArray:
    """Return each label's Dice over an example's known voxels; NaN for the background and for labels that it lacks."""
    found, truth = found[example.known], example.labels[example.known]
    present = (np.bincount(truth, minlength=count) > 0) & (np.arange(count) > 0)
    return np.where(present, label_dice(found, truth, count), np.nan)


def leave_out(pipeline: Pipeline, population: Population, n: int, read: Reader) -> LeftOut:
    """Return how example `n` fares as far as fusion, before there is a network to propose anything."""
    example, count = population.examples[n], len(pipeline.refiner.encoding.class_of)
    unseen = without(pipeline, population, n)
    scan, grid = pipeline.refiner.smoothed(read(example)), example.scan.grid
    # A symmetric anatomy fits either way round, but the labels of its mirrored copy fit only one.
    mirrored = np.linalg.det(population.warps[n].linear) < 0
    placement = min(unseen.locate_by_landmarks(scan), key=lambda rival: rival.mirrored != mirrored)
    match = unseen.match(scan, placement)
    region, prior = unseen.fuse(match, grid.crop(grid.box_around(example.points_mm)).corners_mm)

    def carried(transform: Transform) -> IntArray:
        return transform.inverse(grid).onto(unseen.atlas.grid).labels(unseen.atlas.votes.winners)

    fused = on_grid_of(example, prior.winners, region.scan.grid)
    dice = [
        true_dice(example, labels, count) for labels in (carried(placement.transform), carried(match.transform), fused)
    ]
    area = sum(np.count_nonzero(np.diff(example.labels, axis=axis)) / grid.spacing_mm[axis] for axis in range(3))
    errors = (example.labels != fused) & example.known
    wrong = np.count_nonzero(errors) / max(example.known.mean(), 1e-9)
    centres_mm = np.concatenate([centres_in(example.labels * example.known, grid), centres_amid(errors, grid)])
    whole = scan if pipeline.plan.network and pipeline.plan.network.stands_alone else None
    sample = Sample(region, prior.packed(), centres_mm, whole, example)
    return LeftOut(placement.fit, np.array(dice), float(wrong / max(area, 1e-9)), sample)


def disagreements(
    examples: Sequence[Example], results: Sequence[LeftOut], names: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """Yield the number of each case that is unlike the rest, and how. `names` are what to call each label index."""
    if len({example.subject for example in examples}) < _ENOUGH_TO_COMPARE:
        return
    fused = np.ma.masked_invalid([result.dice[-1] for result in results])
    volumes = np.array([example.volumes[1:].sum() * example.scan.grid.voxel_mm3 for example in examples])
    usual_dice, usual_fit = np.ma.median(fused, axis=0), np.median([result.fit for result in results])
    for example, result, dice, ratio in zip(examples, results, fused, volumes / np.median(volumes), strict=True):
        share = _ODD_DICE if dice.mean() < _ODD_MEAN * usual_dice.mean() else _ODD_DICE_ALONE
        odd = np.flatnonzero(np.ma.filled((usual_dice > _RELIABLE_DICE) & (dice < share * usual_dice), False))
        if not 1 / _ODD_VOLUME < ratio < _ODD_VOLUME:
            yield example.case, f"its labels have {ratio:.2g} times the usual volume. Check its voxel size."
        elif result.fit < _ODD_FIT * usual_fit:
            yield example.case, "the scan is unlike the others. Check its contrast and its orientation."
        elif len(odd):
            which = ", ".join(names[label] for label in odd[:3]) + (" and others" if len(odd) > 3 else "")
            yield example.case, f"the other scans put {which} elsewhere. Check for flipped, shifted or swapped labels."
