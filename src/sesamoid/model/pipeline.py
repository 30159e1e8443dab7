"""The stages, written once: locate, match, refine, assess. Segmenting, training and the ablations all run these."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.disease import replaced, spared
from sesamoid.atlas.working import WorkingImage
from sesamoid.compute import Progress, each, no_progress
from sesamoid.geometry import FloatArray, Grid, Points, affine_of
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.rotations import angle_between, nearest_rotation
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes, average
from sesamoid.landmarks.locator import Locator, Placement
from sesamoid.measure.overlap import label_dice
from sesamoid.model.assess import Assessment, Estimator, signs_of, sureness
from sesamoid.model.assess.signs import misfit
from sesamoid.model.plan import Plan
from sesamoid.model.proposals import Guide, Proposal
from sesamoid.model.stages import Instance, Located, Match, Method, Refined
from sesamoid.network.weights import start_importing
from sesamoid.refine.fusion import fused_labels
from sesamoid.refine.islands import without_islands
from sesamoid.refine.refiner import Refiner
from sesamoid.refine.region import Region

_AGREEMENT_WEIGHT = 0.7  # in a placement's merit, of its overlap with the network's proposal, beside the fit
_CONVINCING = 0.5  # with this overlap the anatomy is found, and no further rotation need be tried
_SAME_PLACE = 0.7  # with this overlap the network would only place the atlas where the landmarks have
_CLEARLY_BETTER = 0.1  # in overlap: by so much a second proposal must beat the first
_AGREED = 0.88  # with this overlap a second match would gain nothing
_CLOSE_MERIT = 0.12  # a rival this close is refined too
_CLEAR_LEAD = 0.25  # in merit and predicted Dice together: a rival so far behind casts no doubt
_DISTINCT = 0.2  # of the anatomy's size: rivals whose landmarks lie nearer than this are one placement
_SAME_ROTATION = 0.25  # radians: the network would give the same answer in frames so alike
_WITNESSES = 2  # classes that the network must find where the atlas has them, for the atlas to be trusted on the rest
_MOST_INSTANCES = 4
_LEAST_INSTANCE = 0.4  # of the first one's volume


class Search(NamedTuple):
    """A proposal, `whole` and in `parts`; all placements, best first; and the best one's `agreement` with it."""

    whole: Proposal
    parts: list[Proposal]
    rivals: list[Placement]
    agreement: float


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A plan, and each stage's learned state. Labels are indices, and scans are working images."""

    plan: Plan
    locator: Locator
    atlas: Atlas
    refiner: Refiner
    estimator: Estimator

    def __post_init__(self) -> None:
        count, atlas, refiner = len(self.estimator.usual.volumes_mm3), self.atlas, self.refiner
        if refiner.encoding.class_of.shape != (count,):
            raise ValueError("a model's parts must agree on its labels")
        if any(labels.min() < 0 or labels.max() >= count for labels in (atlas.votes.labels, atlas.members.labels)):
            raise ValueError("a model names a label that it does not have")
        if not refiner.encoding.width(atlas.channels) == refiner.network.architecture.inputs:
            raise ValueError("a model's network must read the atlas's channels")
        if self.estimator.usual.intensities.shape != (count, atlas.channels):
            raise ValueError("a model needs each label's usual intensities")
        self.locator.require_channels(atlas.channels)

    def run(self, scan: WorkingImage, last: Method = "full", *, progress: Progress = no_progress) -> list[Instance]:
        """Return each instance of the anatomy in a scan, the surest first, after the stages up to the `last`.

        If locating leaves doubt, the later stages run all the same, for the assessment.
        """
        if last == "full" or self.plan.proposals:
            start_importing()
        progress("locating", 0, 2)
        everywhere = self.locate(scan)
        progress("matching and refining", 1, 2)
        instances = [self.finish(scan, located, last) for located in everywhere]
        return sorted(instances, key=lambda instance: -instance.assessment.mean)

    def finish(self, scan: WorkingImage, located: Located, last: Method = "full") -> Instance:
        """Return the best of one instance's rival placements, judged by their final evidence."""
        best, same_contrast = located.rivals[0], not (located.proposal and located.proposal.other_contrast)
        if last != "full" and not self._in_doubt(located):
            matched = self.match(scan, best, deformable=last == "atlas" and same_contrast)
            return Instance(matched, None, self.estimator.unrefined(best.fit, last))
        close = [rival for rival in located.rivals[: self.plan.rivals] if rival.merit >= best.merit - _CLOSE_MERIT]
        finished = []
        for rival in close:
            matched = self.match(scan, rival, deformable=same_contrast)
            refined = self.refine(matched, located.proposal)
            finished.append(Instance(matched, refined, self.assess(matched, refined)))
        winner, *losers = sorted(finished, key=lambda instance: -instance.standing)
        assert winner.refined is not None
        if losers:
            closeness = max(1 - (winner.standing - losers[0].standing) / _CLEAR_LEAD, 0)
            winner = replace(winner, assessment=self.assess(winner.match, winner.refined, losers[0], closeness))
        return winner if last == "full" else replace(winner, assessment=self._assess_earlier(winner, last))

    def locate(self, scan: WorkingImage, *, widen: bool = True) -> list[Located]:
        """Return rival placements for each instance of the anatomy, from the landmarks and from the network alone.

        With `widen`, every rotation is tried while nothing fits as well as usual.
        """
        good_fit = self.estimator.good_fit if widen else None
        if not self.plan.proposals:
            return [Located(self._distinct(self.locate_by_landmarks(scan, good_fit)), None)]
        # A network that knows every rotation may spare the landmarks their long search. Any other needs their pose.
        unposed = self.refiner.any_rotation and bool(thick_axes(scan.grid.spacing_mm)[0])
        rivals = self.locate_by_landmarks(scan, None if unposed else good_fit)
        frame = None if unposed else rivals[0].transform
        search = self._with_network(rivals, self.propose(scan, frame))
        # Landmarks that have failed give no pose, but the header may. The contrast may be what misled them, too.
        usual_rotation = self.locator.usual_rotations[0]
        usual = None if unposed else Transform.affine(self.atlas.grid, affine_of(usual_rotation))
        rotated = frame and angle_between(nearest_rotation(frame.linear[:3, :3]), usual_rotation) > _SAME_ROTATION

        def better(search: Search, *, other_contrast: bool, by: float) -> Search:
            other = self._with_network(rivals, self.propose(scan, usual, other_contrast=other_contrast))
            return other if other.agreement > search.agreement + by else search

        if rotated and search.agreement < _SAME_PLACE:
            search = better(search, other_contrast=False, by=_CLEARLY_BETTER)
        unlike = misfit(search.rivals[0].fit, self.estimator.usual)
        if search.agreement < _CONVINCING and unlike:  # the worse the atlas fits, the less more evidence is needed
            search = better(search, other_contrast=True, by=_CLEARLY_BETTER - unlike)
        if unposed and good_fit and search.agreement < _CONVINCING and search.rivals[0].fit < good_fit:
            search = self._with_network(self.locate_by_landmarks(scan, good_fit), search.whole)
        return self._by_instance(search)

    def locate_by_landmarks(self, scan: WorkingImage, good_fit: float | None = None) -> list[Placement]:
        """Return the landmarks' rival placements, best first."""
        return self.locator.locate(scan, self.atlas, good_fit=good_fit, solver=self.plan.solver)

    def propose(self, scan: WorkingImage, atlas_to_scan: Transform | None, *, other_contrast: bool = False) -> Proposal:
        """Return what the network finds in the whole scan by itself, looking along the atlas's axes or the scan's."""
        smooth = self.refiner.smoothed(scan)
        region = replace(Region.whole(self.atlas, smooth, atlas_to_scan), other_contrast=other_contrast)
        rotation = nearest_rotation(atlas_to_scan.linear[:3, :3]) if atlas_to_scan else None
        return Proposal(smooth, self.refiner.classify(region, None), other_contrast, rotation)

    def match(self, scan: WorkingImage, placement: Placement, *, deformable: bool = True) -> Match:
        """Return the atlas's match to a scan, from a placement on."""
        scan = self.atlas.reduced(scan, placement.transform)
        if not deformable:
            return Match(scan, placement, placement.transform)
        return Match(scan, placement, self.atlas.match(scan, placement.transform, self.plan.matching))

    def rematch(self, match: Match, proposal: Proposal) -> Match:
        """Return the match, taken further towards the network's proposal if they disagree."""
        if not proposal.volume_mm3:
            return match
        agreement = self.guide.agreement(proposal, match.transform)
        guessed = proposal.other_contrast and agreement < _CONVINCING  # and no image would hold the atlas back
        if agreement >= _AGREED or guessed:
            return match
        return replace(match, transform=self.guide.match(proposal, match.transform))

    def fuse(self, match: Match, also_mm: Points, *, other_contrast: bool = False) -> tuple[Region, Votes]:
        """Return the region under the atlas, widened to take in some points (n, 3), and the fused labels in it.

        In an `other_contrast` no training scan is more similar than another, so all vote alike.
        """
        region = replace(Region.under(self.atlas, match.scan, match.transform, also_mm), other_contrast=other_contrast)
        if other_contrast:
            return region, self.atlas.carried(self.atlas.votes, match.transform, region.scan.grid)
        return region, fused_labels(self.atlas, region.scan, match.transform)

    def refine(self, match: Match, proposal: Proposal | None = None) -> Refined:
        """Return the label probabilities that the network makes of the image and the fused labels."""
        plan, refiner, usual = self.plan, self.refiner, self.estimator.usual
        diseased = self._diseased(match, proposal) if proposal is not None else []
        if proposal is not None and plan.rematch and not diseased:
            match = self.rematch(match, proposal)
        also_mm = proposal.outline_mm(self.locator.size_mm) if proposal else np.zeros((0, 3))
        region, prior = self.fuse(match, also_mm, other_contrast=bool(proposal and proposal.other_contrast))
        if diseased:  # fusion goes by looks too, but the match has allowed for the change
            matched = self.atlas.carried(self.atlas.votes, match.transform, region.scan.grid)
            prior = spared(prior, matched, diseased, usual.dice[1])
        classes, alone = refiner.classify(region, prior, most_views=plan.views), None
        if proposal is not None:
            alone = _on(region.scan.grid, proposal.classes, proposal.scan.grid)
            classes = average([classes, alone], [1 - plan.alone_weight, plan.alone_weight])
        votes = refiner.labels(classes, prior, region)
        shifts = self.atlas.shifts(self.atlas.moving(region.scan), match.transform) if plan.spare_replaced else {}
        votes = spared(votes, prior, diseased + replaced(shifts), usual.dice[1])
        if plan.network is None and self.estimator.contradicted(match.placement.fit, sureness(votes, prior)):
            # Such a model proposes nothing, so its network gets to overrule a wrong match here.
            own = refiner.labels(refiner.classify(region, None), prior, region)
            votes = refiner.labels(refiner.classify(region, own, most_views=plan.views), own, region)
        if plan.islands:
            votes = without_islands(votes, usual.pieces, prior.winners, region.scan.grid.spacing_mm)
        return Refined(region, match.transform, prior, alone, votes, diseased)

    def assess(
        self, match: Match, refined: Refined, rival: Instance | None = None, closeness: float = 1.0
    ) -> Assessment:
        """Return each label's predicted Dice, with the evidence for it.

        A `rival` is the best of the other results, and its `closeness` is 1 if it is as good.
        """
        region, other = refined.region, None
        if rival is not None and rival.refined is not None:
            other = _on(region.scan.grid, rival.refined.votes, rival.refined.region.scan.grid).winners
        class_of, usual = self.refiner.encoding.class_of, self.estimator.usual
        faintness: FloatArray = np.zeros(len(class_of))
        if not region.other_contrast:
            faintness = self.atlas.faintness(region.scan, refined.transform, len(class_of))
        signs = signs_of(
            refined,
            usual,
            fit=match.placement.fit,
            faintness=faintness,
            class_of=class_of,
            rival=other,
            closeness=closeness,
        )
        return self.estimator.assess(signs)

    @cached_property
    def guide(self) -> Guide:
        return Guide.of(self.atlas, self.refiner.encoding.class_of)

    def _diseased(self, match: Match, proposal: Proposal) -> list[int]:
        """Return the labels that look like another tissue and that the network misses, if it finds others in place."""
        class_of, overlaps = self.refiner.encoding.class_of, self.guide.overlaps(proposal, match.transform)
        missed = overlaps < _SAME_PLACE
        if proposal.other_contrast or not missed[1:].any() or np.count_nonzero(~missed[1:]) < _WITNESSES:
            return []
        moving = self.atlas.moving(self.atlas.standardise(match.scan, match.transform))
        return [label for label in replaced(self.atlas.shifts(moving, match.transform)) if missed[class_of[label]]]

    def _in_doubt(self, located: Located) -> bool:
        """Return whether the best placement fits poorly, or the network puts the anatomy elsewhere."""
        best, proposal = located.rivals[0], located.proposal
        disputed = proposal is not None and self.guide.agreement(proposal, best.transform) < _SAME_PLACE
        return disputed or self.estimator.doubts(best.fit)

    def _assess_earlier(self, instance: Instance, stage: Method) -> Assessment:
        """Return the assessment of an earlier stage, which is no better than its overlap with the refined labels."""
        assert instance.refined is not None
        refined, final = instance.refined, instance.assessment
        carried = self.atlas.carried(self.atlas.votes, instance.transform(stage), refined.region.scan.grid)
        overlap = label_dice(carried.winners, refined.votes.winners, len(final.dice))
        return replace(final, dice=np.minimum(final.dice, overlap))

    def _placements(self, scan: WorkingImage, transforms: list[Transform]) -> list[Placement]:
        overview = self.locator.overview(scan) if transforms else scan

        def placement(transform: Transform) -> Placement:
            points, fit = transform(self.locator.points_mm), self.atlas.fit(overview, transform)
            return Placement(points, ~scan.grid.contains(points), transform, fit, merit=fit)

        return each(placement, transforms)

    def _with_network(self, by_landmarks: list[Placement], whole: Proposal) -> Search:
        """Return the landmarks' placements and the network's own, ranked by merit and by overlap with its proposal."""
        parts = whole.instances(self.locator.size_mm, float(self.estimator.usual.volumes_mm3.sum()))[:_MOST_INSTANCES]
        parts = [part for part in parts if part.volume_mm3 >= _LEAST_INSTANCE * parts[0].volume_mm3]
        unplaced = [part for part in parts if self.guide.agreement(part, by_landmarks[0].transform) < _SAME_PLACE]
        poses = [self.guide.pose(part, may_mirror=self.locator.may_mirror) for part in unplaced]
        # Where the atlas cannot be laid over the likeliest classes, the network may have guessed at some of them.
        known = [by_landmarks[0].transform, *poses]
        sure = any(self.guide.agreement(whole, transform) >= _SAME_PLACE for transform in known)
        slid = [] if sure else self.guide.slid(whole)
        rivals = [*by_landmarks, *self._placements(whole.scan, [*poses, *slid])]
        overlaps = np.array([self.guide.agreement(whole, rival.transform) for rival in rivals])
        support = np.array([self.guide.likelihood(whole, rival.transform) for rival in rivals]) if slid else overlaps
        merits = np.array([rival.merit * (not whole.other_contrast) for rival in rivals]) + _AGREEMENT_WEIGHT * support
        order = np.argsort(-merits, kind="stable").tolist()
        return Search(whole, parts, [replace(rivals[n], merit=merits[n]) for n in order], overlaps[order[0]])

    def _by_instance(self, search: Search) -> list[Located]:
        """Return the best placement's instance, then each other part of the proposal that the atlas fits over."""

        def part_under(placement: Placement) -> Proposal | None:
            overlaps = [self.guide.agreement(part, placement.transform) for part in search.parts]
            return search.parts[int(np.argmax(overlaps))] if any(overlaps) else None

        under = {rival: part_under(rival) for rival in search.rivals}
        first, others = under[search.rivals[0]], []
        for part in search.parts:
            theirs = [rival for rival in search.rivals if under[rival] is part]
            if part is not first and theirs and self.guide.agreement(part, theirs[0].transform) >= _CONVINCING:
                others.append(Located(self._distinct(theirs), part))
        rest = [rival for rival in search.rivals if all(under[rival] is not other.proposal for other in others)]
        return [Located(self._distinct(rest), first or search.whole.within(np.zeros((), bool))), *others]

    def _distinct(self, rivals: list[Placement]) -> list[Placement]:
        """Return the placements that differ clearly from every better one."""
        kept: list[Placement] = []
        for rival in rivals:
            gaps = (np.linalg.norm(rival.points_mm - other.points_mm, axis=1).mean() for other in kept)
            if all(gap > _DISTINCT * self.locator.size_mm for gap in gaps):
                kept.append(rival)
        return kept


def _on(grid: Grid, votes: Votes, source: Grid) -> Votes:
    return votes.through(Transform.affine(grid, np.eye(4)).onto(source))
