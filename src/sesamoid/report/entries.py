"""What the report is told about each case."""

from collections.abc import Callable
from dataclasses import dataclass

from sesamoid.geometry import Image, LabelMap, Landmarks
from sesamoid.measure import Overlap


@dataclass(frozen=True)
class Scene:
    """What to draw of one case, all on one grid. `note` tells the reader why a part is missing."""

    image: Image | None = None
    labels: LabelMap | None = None
    truth: LabelMap | None = None
    landmarks: Landmarks | None = None
    note: str = ""


@dataclass(frozen=True)
class Score(Overlap):
    """How one label of one case agrees with its reference after the stage `method`."""

    method: str
    name: str
    volume_ml: float
    true_volume_ml: float


@dataclass(frozen=True)
class Entry:
    """One case. `scene` is called when its turn comes, so that a cohort is never in memory all at once.

    `scores` run from the first stage to the last, which is the one drawn.
    """

    case: str
    status: str
    confidence: float | None
    message: str
    model: str
    scene: Callable[[], Scene]
    scores: tuple[Score, ...] = ()
