"""Finding the anatomy in a scan, in any pose."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.scan import Scan
from sesamoid.compute import each
from sesamoid.geometry import BoolArray, FloatArray, Grid, Matrix, Points, apply
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.fitting import fit_affine, thin_plate
from sesamoid.geometry.rotations import MIRROR, all_rotations, nearest_rotation, rotation
from sesamoid.geometry.transform import Transform
from sesamoid.landmarks.candidates import anywhere, near_pose, poses_for
from sesamoid.landmarks.canvas import Canvas
from sesamoid.landmarks.detector import Detector
from sesamoid.landmarks.matching import match
from sesamoid.landmarks.prior import ShapePrior
from sesamoid.landmarks.teaching import FOLDS

_SEARCH_RADIUS = 0.28  # of the anatomy's size, round where a pose puts a landmark
_FAINT = 0.05  # a landmark is absent rather than at a score below this share of a usual peak
# Near the end of the field of view it is readily absent, or a cut anatomy would be squeezed into what is left.
_FAINT_NEAR_EDGE, _NEAR_EDGE = 0.25, 0.1  # the second is a share of the anatomy's size
_CAP_SIGMAS = 5.0  # one stray landmark must not outweigh the others
_EFFORT = 0.1  # near a pose the candidates cluster, and little search is needed
_PRIOR_STRENGTH = 0.5  # of all a landmark's triplets together, against its detector's log score
_AFFINE_STIFFNESS = 0.02  # keeps a flat set of landmarks from flattening the pose
_SPLINE_SMOOTHING = 0.5  # of the anatomy's size
_SPLINE_NODES = 16  # along each axis: fifty landmarks hold no finer detail
_ROTATIONS, _SPINS = 500, 18  # over all turns, and within a slice: no gap is wider than the detector bears
_MOST_VOXELS_ACROSS = 100  # far above any recipe: a damaged model must not ask for a huge canvas
_FAIR_SHARE = 0.8  # of a good fit: past it, thick slices are not tried in every other direction
_FINALISTS, _FINALISTS_IF_LOST = 3, 7  # poses of each set that the fine detector and the atlas judge
_VOTES_WEIGHT = 0.15  # of the coarse votes' logarithm, beside the fit: among many poses some fit fairly by chance
_OTHER_SIZES = (0.78, 1.22)  # just beyond the scales that the detector learns
_RIVAL_SHARE = 0.55  # of the best vote so far; a pose with fewer is not worth a closer look
_WIDE_VOXELS = 8_000_000  # in so wide a field of view, the fine features of all of it would mostly go unread
_CLEARLY_BETTER = 0.04  # in merit: by this much any other pose must beat a usual one


@dataclass(frozen=True, eq=False)
class Placement:
    """The landmarks in a scan, the thin plate spline from the atlas through them, and the atlas's fit from there."""

    points_mm: Points
    absent: BoolArray
    transform: Transform
    fit: float

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.transform.linear) < 0)


@dataclass(frozen=True, eq=False)
class Locator:
    """Landmarks at `points_mm` in the atlas, their detectors and their shape prior.

    `usual_turns` (n, 3, 3) are how the training scans lay. Without `coarse`, `fine` holds the paper's invariant
    features and searches the whole scan once.
    """

    points_mm: Points
    size_mm: float
    prior: ShapePrior
    coarse: Detector | None
    fine: Detector
    usual_turns: FloatArray
    may_mirror: bool

    def __post_init__(self) -> None:
        count = len(self.points_mm)
        if self.points_mm.shape != (count, 3) or len(self.prior.shape_mm) != count or not self.size_mm > 0:
            raise ValueError("a locator's landmarks must fit its shape prior")
        if self.usual_turns.shape[1:] != (3, 3) or not len(self.usual_turns):
            raise ValueError("a locator needs a usual turn")
        for detector in self._detectors:
            if not detector.voters or any(voter.landmark.max() >= count for voter in detector.voters):
                raise ValueError("a detector names a landmark that does not exist")
            if self.size_mm > _MOST_VOXELS_ACROSS * detector.spacing_mm:
                raise ValueError("a detector's voxels are too small for its anatomy")

    @property
    def _detectors(self) -> list[Detector]:
        return [detector for detector in (self.coarse, self.fine) if detector is not None]

    def require_channels(self, channels: int) -> None:
        """Refuse detectors that would probe a layer which scans of so many channels do not have."""
        if any(detector.layers.max() >= channels * detector.layers_a_channel for detector in self._detectors):
            raise ValueError("a detector reads a channel that the atlas does not have")

    def unseen_by(self, fold: int) -> Locator:
        """Return the locator with only the trees that never saw a fold's subjects."""

        def unseen(detector: Detector) -> Detector:
            return detector if fold < 0 else detector.keeping(range(fold, len(detector.voters), FOLDS))

        return replace(self, coarse=self.coarse and unseen(self.coarse), fine=unseen(self.fine))

    def locate(self, scan: Scan, atlas: Atlas, *, good_fit: float | None = None) -> Placement:
        """Return the best placement: in a usual pose, or in any while the atlas fits worse than a given `good_fit`."""
        overview = scan.coarsened(self.fine.spacing_mm / 1.3)
        if self.coarse is None:
            found_anywhere = anywhere(self.fine, self.fine.canvas(overview), len(self.points_mm))
            return self._placed(overview, atlas, *found_anywhere, None)
        coarse = self.coarse.canvas(overview)
        fine = self.fine.canvas(overview) if overview.grid.size <= _WIDE_VOXELS else None
        best: Placement | None = None
        to_beat, most_votes = -np.inf, 0.0
        for tier, (turns, enough) in enumerate(self._turns(atlas.grid, scan.grid)):
            share = np.inf if best is None or good_fit is None else best.fit / good_fit
            if best is not None and share >= enough:
                break
            lost = share < 1
            poses, votes = poses_for(self.coarse, coarse, self.points_mm, turns, thorough=lost)
            most_votes = max(most_votes, votes.max())
            least_votes = most_votes * (_RIVAL_SHARE if lost or best is None else 1)
            finalists = self._finalists(poses, votes, least_votes, _FINALISTS_IF_LOST if lost else _FINALISTS)
            settled = each(lambda pose: self.settle(overview, fine, atlas, pose), poses[finalists])
            for found, its_votes in zip(settled, votes[finalists], strict=True):
                merit = found.fit + _VOTES_WEIGHT * np.log(its_votes + 1e-9) - _CLEARLY_BETTER * (tier > 0)
                if merit > to_beat:
                    best, to_beat = found, merit
        assert best is not None  # the first poses have no rival to fall short of
        return best

    def settle(self, scan: Scan, canvas: Canvas | None, atlas: Atlas, pose: Matrix) -> Placement:
        """Return the placement that a rough pose leads to: detecting, matching, and once more from the better pose.

        Without the fine `canvas` of the whole scan, one is made round the pose.
        """
        canvas = canvas or self.fine.canvas(scan.crop(scan.grid.box_around(apply(pose, self.points_mm), self.size_mm)))
        radius_mm = _SEARCH_RADIUS * self.size_mm
        _, _, pose = self._choose(*near_pose(self.fine, canvas, self.points_mm, pose, radius_mm), scan.grid, pose)
        pose = atlas.turn(scan, pose)
        return self._placed(scan, atlas, *near_pose(self.fine, canvas, self.points_mm, pose, radius_mm), pose)

    def _turns(self, atlas: Grid, scan: Grid) -> Iterator[tuple[FloatArray, float]]:
        """Yield ever less likely sets of turns, each with the share of a good fit that makes it needless.

        The other side, or a limb upside down, can fit well, so those are always put to the vote.
        """
        sides, enough = [np.eye(3), MIRROR] if self.may_mirror else [np.eye(3)], 1.0
        yield from ((side @ self.usual_turns, np.inf) for side in sides)
        if thick_axes(atlas.spacing_mm)[0] and thick_axes(scan.spacing_mm)[0]:  # likely sliced alike
            spins = rotation(np.arange(_SPINS)[:, None] * [2 * np.pi / _SPINS, 0, 0])
            frames = [np.diag([up, side, 1.0]) for up in (1, -1) for side in (1, -1)]
            source, target = (nearest_rotation(grid.affine[:3, :3]) for grid in (atlas, scan))
            turns = np.concatenate([target @ spins @ frame @ source.T for frame in frames])
            upright = np.linalg.det(turns) > 0
            yield turns[upright], np.inf
            yield from ((size * turns[upright], enough) for size in _OTHER_SIZES)
            if self.may_mirror:
                yield turns[~upright], enough
            enough = _FAIR_SHARE
        else:
            yield rotation(np.pi * np.eye(3)) @ self.usual_turns[0], np.inf
        yield from ((side @ all_rotations(_ROTATIONS), enough) for side in sides)

    def _choose(
        self, candidates: Points, scores: FloatArray, grid: Grid, pose: Matrix | None
    ) -> tuple[Points, BoolArray, Matrix]:
        """Return one candidate for each landmark, which are absent, and the affine pose that the rest give."""
        usual = max(float(np.quantile(scores.max(axis=1), 0.75)), 1e-12)
        unary = np.where(scores > 0, -np.log(np.maximum(scores, 1e-12) / usual), np.inf)
        mirror = pose is not None and bool(np.linalg.det(pose) < 0)
        chosen = match(
            candidates @ MIRROR if mirror else candidates,
            unary,
            self.prior,
            self.prior.weight(_PRIOR_STRENGTH),
            cap_sigmas=_CAP_SIGMAS,
            absent_cost=-np.log(np.where(self._near_edge(grid, pose), _FAINT_NEAR_EDGE, _FAINT)),
            handed=True,
            effort=1.0 if pose is None else _EFFORT,
        ).labels
        absent, rows = chosen < 0, np.arange(len(chosen))
        points, trust = candidates[rows, chosen], np.minimum(scores[rows, chosen] / usual, 1)
        if (~absent).sum() < 4:
            return points, np.ones_like(absent), np.eye(4) if pose is None else pose
        fitted = fit_affine(
            self.points_mm[~absent], points[~absent], trust[~absent], mirror=mirror, stiffness=_AFFINE_STIFFNESS
        )
        return points, absent, fitted

    def _near_edge(self, grid: Grid, pose: Matrix | None) -> BoolArray:
        """Return the landmarks that a pose puts beyond the field of view, or nearly so."""
        if pose is None:
            return np.zeros(len(self.points_mm), bool)
        indices = grid.to_index(apply(pose, self.points_mm)) + 0.5
        depths_mm = np.minimum(indices, grid.shape - indices) * grid.spacing_mm
        return np.asarray(depths_mm.min(axis=1) < _NEAR_EDGE * self.size_mm)

    def _placed(
        self, scan: Scan, atlas: Atlas, candidates: Points, scores: FloatArray, pose: Matrix | None
    ) -> Placement:
        points, absent, pose = self._choose(candidates, scores, scan.grid, pose)
        transform = Transform.affine(atlas.grid, pose)
        if not absent.all():
            spline = thin_plate(self.points_mm[~absent], points[~absent], smoothing_mm=_SPLINE_SMOOTHING * self.size_mm)
            nodes = atlas.grid.with_shape(tuple(np.minimum(atlas.grid.shape, _SPLINE_NODES)))
            transform = Transform.through(atlas.grid, pose, spline(nodes.points_mm()))
        points = np.where(absent[:, None], transform(self.points_mm), points)
        return Placement(points, absent, transform, atlas.fit(scan, transform))

    def _finalists(self, poses: FloatArray, votes: FloatArray, least_votes: float, count: int) -> list[int]:
        """Return which few of the best poses put the landmarks in clearly different places."""
        chosen: list[int] = []
        for n in np.argsort(-votes, kind="stable"):
            if len(chosen) == count or votes[n] < least_votes:
                break
            gaps = (np.linalg.norm(apply(poses[n] - poses[k], self.points_mm), axis=1).mean() for k in chosen)
            if all(gap > _SEARCH_RADIUS * self.size_mm for gap in gaps):
                chosen.append(int(n))
        return chosen
