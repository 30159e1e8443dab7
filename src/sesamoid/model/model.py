"""A trained model: locate, match, refine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.build import gather, warp_to_labelled
from sesamoid.atlas.disease import spared
from sesamoid.atlas.example import Example
from sesamoid.atlas.scan import Scan
from sesamoid.atlas.sides import arrange_sides
from sesamoid.compute import Progress, no_progress
from sesamoid.errors import InputError
from sesamoid.geometry import Grid, Image, IntArray, LabelMap, Landmarks, resample_labels
from sesamoid.geometry.field_of_view import FieldOfView
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes
from sesamoid.io import Dataset, require_trainable
from sesamoid.landmarks.carrying import Carrier
from sesamoid.landmarks.locator import Locator
from sesamoid.landmarks.training import train_locator
from sesamoid.model import storage
from sesamoid.model.confidence import Calibration, Signs, sureness
from sesamoid.model.examples import read_examples
from sesamoid.model.rehearsing import calibrate, rehearse
from sesamoid.model.segmentation import METHODS, Labelling, Method, Segmentation
from sesamoid.refine.corrector import Corrector, train_corrector
from sesamoid.refine.evidence import Evidence

_NETWORK_VOXELS = 2_000_000  # the most that the network holds at once
_UNSEEN_ERROR = 0.012  # of the anatomy's size: how far off fusion is taken to be, when one subject cannot show it


@dataclass(frozen=True, eq=False)
class Model:
    """What was learned from some labelled scans. It holds their image content, but no names or header text.

    Inside, labels are indices into `(0, *values)`; a scan matched in a mirror takes index n for `other_side[n]`.
    """

    values: tuple[int, ...]
    names: Mapping[int, str]
    other_side: IntArray
    landmark_names: tuple[str, ...]
    locator: Locator
    atlas: Atlas
    corrector: Corrector
    calibration: Calibration
    regions: LabelMap | None = None

    def __post_init__(self) -> None:
        count, atlas = len(self.values) + 1, self.atlas
        indices = atlas.votes.labels, atlas.members.labels, self.other_side
        if not self.other_side.shape == self.corrector.class_of.shape == (count,):
            raise ValueError("a model's parts must agree on its labels")
        if any(array.min() < 0 or array.max() >= count for array in indices):
            raise ValueError("a model names a label that it does not have")
        if len(self.landmark_names) != len(self.locator.points_mm):
            raise ValueError("a model needs a name for each landmark")
        self.locator.require_channels(atlas.channels)

    @classmethod
    def train(
        cls,
        dataset: Dataset,
        *,
        features: Literal["context", "gabor"] = "context",
        triplets: int | Literal["all"] = 300,
        effort: float = 1.0,
        progress: Progress = no_progress,
    ) -> Model:
        """Learn from a data set. `features="gabor"` and `triplets="all"` locate as Wang et al. 2010 do.

        `effort` scales how long the network is trained, which is most of the time taken. Below 0.5 the landmark
        detectors learn from less too.
        """
        if features not in ("context", "gabor"):
            raise InputError(f"features is 'context' or 'gabor', got {features!r}.")
        if not 0 < effort < np.inf:
            raise InputError(f"effort is a number above 0, got {effort!r}.")
        if triplets != "all" and not (isinstance(triplets, int) and triplets > 0):
            raise InputError(f"triplets is a whole number above 0, or 'all', got {triplets!r}.")
        require_trainable(dataset)
        read = read_examples(dataset, progress)
        count = len(read.values)
        sided = arrange_sides(read.examples, count, progress=progress)
        population = gather(sided.examples, sided.poses, count, progress=progress)
        atlas = population.atlas()
        locator = train_locator(
            population,
            atlas,
            originals=sided.originals,
            may_mirror=sided.may_mirror,
            invariant=features == "gabor",
            triplets=triplets,
            effort=effort,
            progress=progress,
        )
        trials = rehearse(population, locator, progress)
        alone = len({example.subject for example in read.examples}) == 1
        corrector = train_corrector(
            [trial.rehearsal for trial in trials],
            atlas,
            count,
            scans=sided.originals,
            least_error_mm=_UNSEEN_ERROR * locator.size_mm * alone,
            effort=effort,
            progress=progress,
        )
        automatic = (f"auto-{n + 1}" for n in range(len(locator.points_mm) - len(read.landmark_names)))
        return cls(
            values=tuple(read.values[1:].tolist()),
            names={value: name for value, name in dataset.names.items() if value in read.values[1:]},
            other_side=sided.other_side,
            landmark_names=(*read.landmark_names, *automatic),
            locator=locator,
            atlas=atlas,
            corrector=corrector,
            calibration=calibrate(trials, corrector, count, alone=alone),
        )

    def segment(
        self, image: Image, *, method: Method = "full", probabilities: bool = False, stages: bool = False
    ) -> Segmentation:
        """Label a scan. `method` says where to stop: after the "landmarks", after the "atlas" match, or "full"."""
        self._require_usable(image, method)
        view = FieldOfView.of(image)
        scan = Scan.of(image, view)
        placement = self.locator.locate(scan, self.atlas, good_fit=self.calibration.good_fit)
        scan, signs = self.atlas.reduced(scan, placement.transform), Signs(placement.fit)
        last = "full" if self.calibration.doubts(signs) else method
        matched = placement.transform if last == "landmarks" else self.atlas.match(scan, placement.transform)
        refined, signs = self._refined(scan, matched, placement.fit) if last == "full" else (None, signs)

        def after(stage: Method, votes: Votes | None = None) -> Labelling:
            """Return a stage's labels, or other `votes` on the atlas as that stage carries them."""
            transform = placement.transform if stage == "landmarks" else matched
            grid = scan.grid.crop(self.atlas.box_in(scan.grid, transform))
            if refined and stage == "full" and not votes:
                return Labelling(refined, grid, view)
            carried = (votes or self.atlas.votes).through(transform.inverse(grid).onto(self.atlas.grid))
            return Labelling(carried, grid, view)

        index = self.other_side if placement.mirrored else np.arange(len(self.other_side))
        found, earlier = after(method), METHODS[: METHODS.index(method)]
        labels, regions = found.labels(self._values[index], self.names), None
        if self.regions:
            values = np.union1d([0], self.regions.values)
            drawn = Votes.certain(np.searchsorted(values, self.regions.data))
            regions = after(method, drawn).labels(values, self.regions.names)
        before: dict[str, LabelMap] = {
            stage: after(stage).labels(self._values[index], self.names) for stage in earlier if stages
        }
        points = placement.points_mm if method == "landmarks" else self._carrier(matched)
        confidence, status, message = self.calibration.judge(len(earlier), signs)
        return Segmentation(
            labels=labels,
            landmarks=Landmarks(self.landmark_names, points, placement.absent | ~view.contains(points)),
            confidence=confidence,
            status=status,
            message=message,
            cut=view.cut_values(labels),
            regions=regions,
            probabilities=found.probabilities(index) if probabilities else None,
            stages={**before, method: labels} if stages else {},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        return storage.load(cls, Path(path))

    @cached_property
    def identity(self) -> str:
        """A short name that changes whenever the model's content does."""
        return storage.fingerprint(self)

    def atlas_image(self) -> Image:
        """Return the mean of the aligned training scans, to draw regions on."""
        return Image(np.moveaxis(self.atlas.levels[-1].mean[: self.atlas.channels], 0, 3).copy(), self.atlas.grid)

    def atlas_labels(self) -> LabelMap:
        """Return the likeliest label at each voxel of the atlas."""
        return LabelMap(self._values[self.atlas.votes.winners], self.atlas.grid, self.names)

    def with_regions(self, regions: LabelMap) -> Model:
        """Return a model that also carries regions, drawn on its atlas, to each scan."""
        placed = resample_labels(regions, self.atlas.grid)
        if not placed.data.any():
            raise InputError(f"no region lies on the atlas ({self.atlas.grid}). Draw them on the exported atlas.")
        return replace(self, regions=replace(placed, data=placed.data.astype(np.int32)))

    def expected_landmarks(self, image: Image, labels: LabelMap) -> Landmarks:
        """Return where training would have put the landmarks in a labelled scan: the reference for those found."""
        example, present = Example.of(image, labels)
        index = np.array([self.values.index(value) + 1 if value in self.values else 0 for value in present])
        index = np.where(np.isin(index, self.atlas.votes.labels), index, self.other_side[index])
        points = self._carrier(warp_to_labelled(self.atlas, example.relabelled(index), len(self._values)))
        return Landmarks(self.landmark_names, points, ~image.grid.contains(points))

    def memory_bytes(self, grid: Grid) -> int:
        """Return about how much memory segmenting a scan on `grid` takes, beside the model's own."""
        channels, members = self.atlas.channels, len(self.atlas.members.labels)
        finer = self.atlas.grid.voxel_mm3 / grid.voxel_mm3
        under_atlas = min(grid.size, 2 * self.atlas.grid.size * finer, self.atlas.most_voxels)
        return int(
            grid.size * (4 + 10 * channels)
            + under_atlas * (100 + 40 * channels)
            + min(under_atlas, _NETWORK_VOXELS) * 400
            + self.atlas.grid.size * 8 * members
        )

    @property
    def _values(self) -> IntArray:
        return np.array((0, *self.values))

    @cached_property
    def _carrier(self) -> Carrier:
        return Carrier.of(self.atlas.levels, self.locator.points_mm, self.locator.size_mm)

    def _refined(self, scan: Scan, atlas_to_scan: Transform, fit: float) -> tuple[Votes, Signs]:
        evidence = Evidence.gather(self.atlas, scan, atlas_to_scan)
        shifts = self.atlas.shifts(evidence.scan.moving, atlas_to_scan)
        votes = spared(self.corrector(evidence), evidence.fused, shifts, self.calibration.dice[METHODS.index("atlas")])
        signs = Signs(fit, sureness(votes, evidence.fused, len(self._values)))
        return self.corrector.unaided(evidence) if self.calibration.mismatched(signs) else votes, signs

    def _require_usable(self, image: Image, method: str) -> None:
        if not isinstance(image, Image):
            raise InputError(f"segment takes an Image, got {type(image).__name__}. Read it with read_image.")
        if method not in METHODS:
            raise InputError(f"method is one of {', '.join(METHODS)}; got {method!r}.")
        if len(image.channels) != self.atlas.channels:
            raise InputError(
                f"has {len(image.channels)} channel(s), and the model was trained on {self.atlas.channels}. "
                "Give the same ones, as CASE_0000, CASE_0001."
            )
        if not np.isfinite(image.data).all():
            raise InputError("holds values that are not numbers. Read it with read_image, or set them to 0.")
