"""Training: the atlas and the locator, then the network on their leave-one-out results, then the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.atlas.build import Population, gather
from sesamoid.atlas.example import Example
from sesamoid.atlas.sides import Sided, arrange_sides
from sesamoid.atlas.working import WorkingImage
from sesamoid.compute import Progress, each
from sesamoid.geometry import Image
from sesamoid.io import Dataset, require_trainable
from sesamoid.io.volume import Warn
from sesamoid.landmarks.locator import Locator
from sesamoid.landmarks.training import train_locator
from sesamoid.model.assess import Estimator, Usual
from sesamoid.model.calibration import calibrate, held_out_subjects
from sesamoid.model.contents import Contents, History
from sesamoid.model.description import label_titles
from sesamoid.model.examples import read_examples, usable
from sesamoid.model.leave_one_out import LeftOut, Reader, disagreements, leave_out, without
from sesamoid.model.pipeline import Pipeline
from sesamoid.model.plan import TrainingOptions, make_plan
from sesamoid.model.unlabelled import Pool, pseudo_labelled
from sesamoid.network import Network
from sesamoid.refine.classes import MOST_CLASSES, group_labels, pair_labels
from sesamoid.refine.inputs import Encoding
from sesamoid.refine.patches import Patches
from sesamoid.refine.plan import plan_network
from sesamoid.refine.refiner import Refiner
from sesamoid.version import VERSION

_OVERSAMPLING = 1.4  # a scan is read from voxels this much finer than the network's: no aliasing, and little blur
_PARCEL_CLAIM_VOXELS = 1.2  # parcels of one tissue touch, so each claims only what is near
_SIDE_CLAIM = 0.06  # of the anatomy's size: a label need only be told from its mirror image
_STRANGER_FIT = 0.88  # one subject fits itself better than this, and no one else does
_UNSEEN_ERROR = 0.025  # of the anatomy's size: how far off fusion is taken to be, when one subject cannot show it
# Shares of the network's steps. In the first phase it does without the held-out subjects and the unlabelled scans.
_FIRST_PHASE, _LONGEST_FIRST_PHASE = 0.3, 0.8
_TELLING_STEPS = 400  # after fewer, results on the held-out subjects say little of the finished network
_CURVE_POINTS = 50
_ENOUGH_MEMBERS = 10  # pseudo-labelled scans join an atlas of fewer: more would add time and little variety
_FITS_TO_JUDGE = 6


@dataclass(frozen=True, eq=False)
class Groundwork:
    """All that is learned before the network: a pipeline with an untrained one, and how each example fares left out."""

    sided: Sided
    population: Population
    pipeline: Pipeline
    left_out: list[LeftOut]


def train(dataset: Dataset, options: TrainingOptions, progress: Progress, warn: Warn) -> Contents:
    """Return all that a model learns from a data set, under resolved options."""
    from sesamoid.network.training import choose_device

    choose_device(options.device)  # a missing GPU is refused before the work
    report = require_trainable(dataset, progress=progress)
    for finding in report.warnings:
        warn(str(finding))
    dataset = report.dataset
    read = read_examples(dataset, progress)
    values, channels = tuple(read.values[1:].tolist()), len(read.examples[0].scan.volume)
    names = {value: name for value, name in dataset.names.items() if value in values}

    def read_labelled(example: Example) -> WorkingImage:
        return WorkingImage.of(dataset.cases[example.case].read_image())

    def read_unlabelled(number: int) -> Image:
        scan = dataset.unlabelled[number]
        return usable(scan if isinstance(scan, Image) else scan.read(), report.channel_names, channels)

    pool = Pool(read_unlabelled, len(dataset.unlabelled))
    ground = lay_groundwork(
        read.examples, len(read.values), read_labelled, options, unlabelled=pool.count, progress=progress
    )
    originals = slice(ground.sided.originals)
    for case, how in disagreements(
        ground.sided.examples[originals], ground.left_out[originals], label_titles(values, names)
    ):
        warn(f"{dataset.cases[case].name}: {how}")
    pipeline, losses = train_pipeline(ground, read_labelled, pool, progress)
    pipeline = with_pseudo_labels(pipeline, ground, pool, progress)
    assert pipeline.plan.network is not None
    for number, why in sorted(pool.left_out.items()):
        warn(f"unlabelled scan {getattr(dataset.unlabelled[number], 'name', number + 1)} is left out: {why}")

    automatic = [f"auto-{n + 1}" for n in range(len(pipeline.locator.points_mm) - len(read.landmark_names))]
    subjects = len({case.subject for case in dataset.cases})
    return Contents(
        values=values,
        names=names,
        other_side=ground.sided.other_side,
        landmark_names=(*read.landmark_names, *automatic),
        channel_names=report.channel_names,
        pipeline=replace(pipeline, plan=make_plan(options, pipeline.plan.network)),
        history=History(VERSION, len(dataset), subjects, len(pool.used), losses),
    )


def _locator(population: Population, sided: Sided, options: TrainingOptions, progress: Progress) -> Locator:
    assert options.features and options.triplets
    return train_locator(
        population,
        population.atlas(),
        originals=sided.originals,
        may_mirror=sided.may_mirror,
        features=options.features,
        triplets=options.triplets,
        effort=options.effort,
        progress=progress,
    )


def lay_groundwork(
    examples: Sequence[Example],
    count: int,
    read: Reader,
    options: TrainingOptions,
    *,
    unlabelled: int,
    progress: Progress,
) -> Groundwork:
    """Build the atlas and the locator from examples of `count` label indices, make the plan, and leave each out."""
    sided = arrange_sides(examples, count, progress=progress)
    population = gather(sided.examples, sided.poses, count, progress=progress)
    atlas, locator = population.atlas(), _locator(population, sided, options, progress)

    paired = pair_labels(sided.partner, count)
    few = bool(paired.max() < MOST_CLASSES)
    network_plan = plan_network(
        atlas, examples, size_mm=locator.size_mm, unlabelled=unlabelled, effort=options.effort, tells_labels_apart=few
    )
    spacing_mm, encoding = (
        np.array(network_plan.spacing_mm),
        Encoding(group_labels(atlas, paired), network_plan.neighbours),
    )
    architecture = network_plan.architecture(encoding.width(atlas.channels), encoding.classes)
    refiner = Refiner(
        spacing_mm,
        encoding,
        Network.random(architecture, np.random.default_rng(options.seed)),
        claim_voxels=_SIDE_CLAIM * locator.size_mm / spacing_mm.min() if few else _PARCEL_CLAIM_VOXELS,
        oversampling=_OVERSAMPLING,
        any_rotation=network_plan.any_rotation,
    )
    usual = Usual.of(atlas, sided.examples, count, fit=1.0, sureness=1.0, dice=(0.0, 0.0, 0.0))
    # Both solvers minimise the same energy, and training would take an hour with the paper's.
    plan = replace(make_plan(options, network_plan), solver="ascent")
    pipeline = Pipeline(plan, locator, atlas, refiner, Estimator.untried(usual))

    numbers = range(len(population.examples))
    left_out = each(
        lambda n: leave_out(pipeline, population, n, read), numbers, progress=progress, step="Leaving each scan out"
    )
    fit = float(np.median([result.fit for result in left_out]))
    dice = np.nanmean([result.dice for result in left_out], axis=(0, 2))
    usual = replace(usual, fit=min(fit, _STRANGER_FIT) if _alone(examples) else fit, dice=tuple(dice.tolist()))
    return Groundwork(sided, population, replace(pipeline, estimator=Estimator.untried(usual)), left_out)


def _alone(examples: Sequence[Example]) -> bool:
    return len({example.subject for example in examples}) == 1


def train_pipeline(
    ground: Groundwork, read: Reader, pool: Pool, progress: Progress
) -> tuple[Pipeline, tuple[float, ...]]:
    """Return the pipeline with its network trained and its estimator fitted, and the network's loss curve."""
    from sesamoid.network.training import Trainer, choose_device

    pipeline, examples = ground.pipeline, ground.population.examples
    plan, options = pipeline.plan.network, pipeline.plan.options
    assert plan is not None
    trainer = Trainer(
        pipeline.refiner.network, steps=plan.steps, device=choose_device(options.device), seed=options.seed
    )
    error_mm = float(np.median([result.error_mm for result in ground.left_out]))
    error_mm = max(error_mm, _UNSEEN_ERROR * pipeline.locator.size_mm * _alone(examples))
    samples = [result.sample for result in ground.left_out]
    patches = Patches(plan, pipeline.refiner.encoding, samples, [], error_mm, pipeline.locator.may_mirror)

    def trained(patches: Patches, until: float) -> Pipeline:
        # A teacher without a prior needs its bias: that is how it grows into the parts that it has missed.
        network = trainer.run(patches, until=until, plain=patches.plain() if plan.guided else (), progress=progress)
        if until == 1 and not plan.guided:
            network = trainer.balanced(patches.plain())
        return replace(pipeline, refiner=replace(pipeline.refiner, network=network))

    subjects = held_out_subjects(examples)
    seen = [sample for sample, example in zip(samples, examples, strict=True) if example.subject not in subjects]
    first = float(np.clip(_TELLING_STEPS / plan.steps, _FIRST_PHASE, _LONGEST_FIRST_PHASE))
    pipeline = trained(replace(patches, labelled=seen), first)
    held_out = [n for n in range(ground.sided.originals) if examples[n].subject in subjects]
    if held_out:
        pipeline = replace(pipeline, estimator=calibrate(pipeline, ground.population, held_out, read, progress))
    for until in ((1 + first) / 2, 1.0):
        pool.refresh(pipeline, progress)
        pipeline = trained(replace(patches, unlabelled=pool.samples), until)
    curve = tuple(round(float(part.mean()), 4) for part in np.array_split(np.array(trainer.losses), _CURVE_POINTS))
    return pipeline, curve


def with_pseudo_labels(pipeline: Pipeline, ground: Groundwork, pool: Pool, progress: Progress) -> Pipeline:
    """Return the pipeline with its atlas and detectors built again, from the surest unlabelled scans as well."""
    labelled = ground.population
    first_subject = 1 + max(example.subject for example in labelled.examples)
    numbers = pool.surest(max(_ENOUGH_MEMBERS - ground.sided.originals, 0))
    found = each(
        lambda n: pseudo_labelled(pipeline, pool.read(n), first_subject + n),
        numbers,
        progress=progress,
        step="Pseudo-labelling",
    )
    added = [pair for pair in found if pair]
    if not added:
        return pipeline
    # The mirrored copies stay last, as their poses are not usual.
    pairs = [(example, warp.linear) for example, warp in zip(ground.sided.examples, labelled.warps, strict=True)]
    pairs[ground.sided.originals : ground.sided.originals] = added
    examples, poses = zip(*pairs, strict=True)
    population = gather(examples, poses, len(pipeline.refiner.encoding.class_of), progress=progress)
    sided = replace(ground.sided, originals=ground.sided.originals + len(added))
    pipeline = replace(
        pipeline, atlas=population.atlas(), locator=_locator(population, sided, pipeline.plan.options, progress)
    )

    def unseen_fit(n: int) -> float:
        return without(pipeline, population, n).locate_by_landmarks(population.examples[n].overview)[0].fit

    fit = float(np.median(each(unseen_fit, range(sided.originals)[-_FITS_TO_JUDGE:])))
    return replace(pipeline, estimator=replace(pipeline.estimator, usual=replace(pipeline.estimator.usual, fit=fit)))
