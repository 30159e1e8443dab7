"""Unlabelled scans: which show the anatomy, and the samples that those give the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sesamoid.atlas.example import Example
from sesamoid.atlas.working import WorkingImage
from sesamoid.compute import Progress, each, thread_count
from sesamoid.errors import InputError
from sesamoid.geometry import Image, LabelMap, Matrix, resample_labels
from sesamoid.model.assess.status import FAILED_DICE, OK_DICE
from sesamoid.model.pipeline import Pipeline
from sesamoid.refine.samples import Sample, centres_in

_UNSURE = 0.55  # under this predicted Dice a better network may well place the anatomy elsewhere
_SURE = 0.7  # a voxel of a whole result counts from this probability on
_MOST_SCANS, _MOST_BYTES = 64, 2**30  # held at once, however many there are


@dataclass(frozen=True, eq=False)
class Visit:
    """What the pipeline made of an unlabelled scan: its predicted mean Dice, and its sample."""

    mean: float
    sample: Sample

    @property
    def bytes(self) -> int:
        sample = self.sample
        arrays = [sample.region.scan.volume, sample.prior.labels, sample.prior.parts]
        return sum(array.nbytes for array in arrays) + (sample.whole.volume.nbytes if sample.whole else 0)


@dataclass(eq=False)
class Pool:
    """The unlabelled scans in use, by number, all that were ever `used`, and why others are `left_out`.

    `read(n)` gives scan n of `count`.
    """

    read: Callable[[int], Image]
    count: int
    visits: dict[int, Visit] = field(default_factory=dict)
    used: set[int] = field(default_factory=set)
    left_out: dict[int, str] = field(default_factory=dict)

    @property
    def samples(self) -> list[Sample]:
        return [visit.sample for visit in self.visits.values()]

    def refresh(self, pipeline: Pipeline, progress: Progress) -> None:
        """Run the pipeline on scans that it has not met, then again on those that it was unsure of, while they fit."""
        pipeline = replace(pipeline, plan=replace(pipeline.plan, rivals=1, views=1))
        order = np.random.default_rng(0).permutation(self.count).tolist()
        new = [n for n in order if n not in self.used and n not in self.left_out]
        unsure = [n for n, visit in self.visits.items() if visit.mean < _UNSURE or visit.sample.region.other_contrast]
        queue = [*new, *unsure, *self.left_out][:_MOST_SCANS]
        fresh: dict[int, Visit] = {}
        for start in range(0, len(queue), 2 * thread_count()):
            progress("Segmenting the unlabelled scans", start, len(queue))
            numbers = queue[start : start + 2 * thread_count()]
            for number, found in zip(numbers, each(lambda n: self._visit(pipeline, n), numbers), strict=True):
                if _full(fresh):  # checked for each scan, so that the pool is the same at any thread count
                    break
                self.visits.pop(number, None)
                self.left_out.pop(number, None)
                if isinstance(found, str):
                    self.left_out[number] = found
                    self.used.discard(number)
                else:
                    fresh[number] = found
                    self.used.add(number)
                while self.visits and _full(self.visits | fresh):
                    del self.visits[next(iter(self.visits))]
            if _full(fresh):
                break
        self.visits |= fresh

    def surest(self, count: int) -> Sequence[int]:
        """Return the scans that might best join the atlas, which knows one contrast."""
        alike = [n for n, visit in self.visits.items() if not visit.sample.region.other_contrast]
        return sorted(alike, key=lambda n: -self.visits[n].mean)[:count]

    def _visit(self, pipeline: Pipeline, number: int) -> Visit | str:
        try:
            scan = pipeline.refiner.smoothed(WorkingImage.of(self.read(number)))
        except InputError as error:
            return str(error)
        first, *others = pipeline.locate(scan, widen=not pipeline.refiner.any_rotation)
        instance, plan = pipeline.finish(scan, first), pipeline.plan.network
        refined, assessment = instance.refined, instance.assessment
        if refined is None or assessment.mean < FAILED_DICE:
            return "the anatomy was not found in it."
        region, votes, truth = refined.region, refined.votes, None
        if region.other_contrast:  # there the teacher's errors would feed on themselves, so this result stands for it
            if assessment.mean < _UNSURE:
                return "its contrast is unlike that of the labelled scans, and the anatomy's place is in doubt."
            truth = Example(region.scan, votes.winners, votes.shares[0] > _SURE, region.scan, subject=-1)
        # Beyond the region, its prior and its result would call a second limb background.
        whole = scan if plan and plan.stands_alone and not (others and (plan.guided or truth)) else None
        sample = Sample(region, refined.prior.packed(), centres_in(votes.winners, region.scan.grid), whole, truth)
        return Visit(assessment.mean, sample)


def pseudo_labelled(pipeline: Pipeline, image: Image, subject: int) -> tuple[Example, Matrix] | None:
    """Return a scan as an example, labelled by the pipeline, and its pose; None unless the mask is likely right."""
    instance = pipeline.run(WorkingImage.of(image))[0]
    refined, assessment = instance.refined, instance.assessment
    if refined is None or refined.region.other_contrast or assessment.mean < OK_DICE:
        return None
    labels = resample_labels(LabelMap(refined.votes.winners, refined.region.scan.grid), image.grid)
    example, indices = Example.of(image, labels, subject=subject)
    return example.relabelled(indices), refined.transform.linear


def _full(visits: dict[int, Visit]) -> bool:
    return len(visits) > _MOST_SCANS or sum(visit.bytes for visit in visits.values()) > _MOST_BYTES
