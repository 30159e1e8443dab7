"""What passes from each stage to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sesamoid.atlas.working import WorkingImage
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes
from sesamoid.landmarks.locator import Placement
from sesamoid.model.proposals import Proposal
from sesamoid.refine.region import Region

if TYPE_CHECKING:
    from sesamoid.model.assess import Assessment

Method = Literal["landmarks", "atlas", "full"]
METHODS: tuple[Method, ...] = ("landmarks", "atlas", "full")


@dataclass(frozen=True, eq=False)
class Located:
    """Rival placements of one instance of the anatomy, best first, and what the network alone found of it."""

    rivals: list[Placement]
    proposal: Proposal | None


@dataclass(frozen=True, eq=False)
class Match:
    """The `transform` from the atlas that a placement led to, and the `scan` as finely as it is worked on."""

    scan: WorkingImage
    placement: Placement
    transform: Transform


@dataclass(frozen=True, eq=False)
class Refined:
    """On the region's grid: the fused labels that `transform` carried, the network's classes `alone`, the result."""

    region: Region
    transform: Transform
    prior: Votes
    alone: Votes | None
    votes: Votes
    diseased: Sequence[int]
    """Labels that look like another tissue, and that the atlas therefore keeps."""


@dataclass(frozen=True, eq=False)
class Instance:
    """One instance of the anatomy, through all the stages that ran."""

    match: Match
    refined: Refined | None
    assessment: Assessment

    @property
    def standing(self) -> float:
        """What ranks it among its rivals: the evidence for its placement, and that for its result."""
        return self.match.placement.merit + self.assessment.mean

    def transform(self, stage: Method) -> Transform:
        """Return the transform from the atlas after a stage."""
        if stage == "landmarks":
            return self.match.placement.transform
        return self.refined.transform if stage == "full" and self.refined else self.match.transform
