"""Sliding the atlas's classes over a map of their probabilities, to the places where they are likeliest.

Among structures that repeat, such as vertebrae, a network knows a few by their surroundings and guesses at the rest.
Its likeliest classes then form no anatomy at all, but its probabilities still favour one place for the whole.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sesamoid.atlas.poses import about, climb
from sesamoid.geometry import FloatArray, Grid, IntArray, Matrix, Points
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes

_PROBES = 400  # shared equally among the classes
_RIM, _RIM_TRIES = 0.04, 4000  # the background lies about this share of the anatomy's size from a label
_STARTS, _FINALISTS = 1500, 5
_APART = 0.22  # of the anatomy's size: starts that lie nearer would climb to one pose
_LEAST_PROBABILITY = 0.03  # a class that is missed altogether must not outweigh all the others
_STRETCH_COST = 2.0  # in log likelihood, of the square of the logarithm of scale


@dataclass(frozen=True, eq=False)
class Stencil:
    """As many `points_mm` (class, point, 3) in each of the atlas's `classes`. The first is the background near them."""

    classes: IntArray
    points_mm: Points
    size_mm: float

    @classmethod
    def of(cls, classes: IntArray, grid: Grid, size_mm: float) -> Stencil:
        rng, labelled = np.random.default_rng(0), np.flatnonzero(classes)
        owners = classes.ravel()[labelled]
        some = np.stack(np.unravel_index(rng.choice(labelled, _RIM_TRIES), grid.shape))
        moved = np.rint(some + rng.normal(0, _RIM * size_mm / grid.spacing_mm[:, None], some.shape)).astype(np.intp)
        near = np.ravel_multi_index(tuple(moved), grid.shape, mode="clip")
        rim = near[classes.ravel()[near] == 0]
        present = np.unique(owners)
        groups = [rim if len(rim) else near, *(labelled[owners == one] for one in present)]
        chosen = np.array([rng.choice(group, _PROBES // len(groups)) for group in groups])
        return cls(np.r_[0, present], grid.to_world(np.stack(np.unravel_index(chosen, grid.shape), axis=-1)), size_mm)

    def likelihood(self, found: Votes, grid: Grid, atlas_to_scan: Transform) -> float:
        """Return the logarithm of how probable the atlas's classes are, and its outline whatever the classes."""
        places = grid.to_index(atlas_to_scan(self.points_mm.reshape(-1, 3)))
        return float(self._likelihoods(found, places[None], atlas_to_scan.linear[None])[0])

    def _of_poses(self, found: Votes, grid: Grid, poses: FloatArray) -> FloatArray:
        to_index = grid.world_to_index @ poses
        places = self.points_mm.reshape(-1, 3) @ to_index[:, :3, :3].mT + to_index[:, None, :3, 3]
        return self._likelihoods(found, places, poses)

    def _likelihoods(self, found: Votes, places: FloatArray, poses: FloatArray) -> FloatArray:
        """Return the likelihood of each pose (pose, 4, 4), which puts the points at `places` (pose, point, 3)."""
        shape = found.winners.shape
        voxels = np.moveaxis(np.rint(places).astype(np.intp), 2, 0).reshape(3, len(poses), *self.points_mm.shape[:2])
        inside = ((voxels >= 0) & (voxels < np.reshape(shape, (3, 1, 1, 1)))).all(axis=0)
        at = np.ravel_multi_index(tuple(voxels), shape, mode="clip")
        labels, shares = (array.reshape(len(array), -1)[:, at] for array in (found.labels, found.shares))
        own = ((shares * (labels == self.classes[:, None])).sum(axis=0) * inside).mean(axis=2)
        filled = ((shares * (labels > 0)).sum(axis=0) * inside).mean(axis=2)
        named = np.log(own[:, 1:] + _LEAST_PROBABILITY).mean(axis=1)
        outlined = np.log(np.maximum(filled[:, 1:].mean(axis=1) - filled[:, 0], 0) + _LEAST_PROBABILITY)
        stretch = np.log(np.abs(np.linalg.det(poses[:, :3, :3]))) / 3
        return np.asarray(named + outlined - _STRETCH_COST * stretch**2)

    def poses(self, found: Votes, grid: Grid, rotation: FloatArray) -> list[Matrix]:
        """Return similarity transforms near a `rotation` (3, 3), the likeliest first. Something must be `found`."""
        rng, points_mm = np.random.default_rng(0), self.points_mm[1:].reshape(-1, 3)
        centre_mm = points_mm.mean(axis=0)
        # Each start lays some point of the atlas on some voxel that was found.
        targets_mm = grid.to_world(rng.choice(np.argwhere(found.winners), _STARTS))
        centres_mm = targets_mm - (rng.choice(points_mm, _STARTS) - centre_mm) @ rotation.T
        starts = about(np.broadcast_to(rotation, (_STARTS, 3, 3)), centre_mm, centres_mm)
        scored = partial(self._of_poses, found, grid)
        scores, climbed = scored(starts), []
        for _ in range(_FINALISTS):
            best = scores.argmax()
            climbed.append(climb(scored, starts[best], centre_mm, self.size_mm))
            scores[np.linalg.norm(centres_mm - centres_mm[best], axis=1) < _APART * self.size_mm] = -np.inf
        return [pose for _, pose in sorted(climbed, key=lambda pair: -pair[0])]
