"""First poses for training scans, from their masks or the user's landmarks. They need share no position or rotation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sesamoid.atlas.example import Example, size_of
from sesamoid.geometry import FloatArray, Grid, Matrix, Points, affine_of, apply
from sesamoid.geometry.filters import blur, resize
from sesamoid.geometry.fitting import fit_similarity
from sesamoid.geometry.rotations import MIRROR, all_rotations, from_rotvec
from sesamoid.geometry.sampling import sample_points
from sesamoid.registration.similarity import in_voxels, local_contrast

_VOXELS_ACROSS = 16
_PROBES = 700
_ROTATIONS = 400
_FINALISTS = 3
_IMAGE_WEIGHT = 0.7  # against the masks' 1; the image tells apart rotations of a mask that is nearly symmetric
_ROTATION_PENALTY = 0.1  # in correlation: the header is believed until another pose is clearly better
_MIRROR_PENALTY = 0.12
_CLIMB_SPREADS, _CLIMB_TRIES = (1.0, 0.7, 0.5, 0.35, 0.25), 40


@dataclass(frozen=True, eq=False)
class Sketch:
    """A coarse picture of an example: label codes, then one channel of local contrast."""

    volume: FloatArray
    grid: Grid
    centre_mm: Points
    size_mm: float
    probes_mm: Points

    @classmethod
    def of(cls, example: Example, codes: FloatArray) -> Sketch:
        points, rng = example.points_mm, np.random.default_rng(0)
        size_mm = max(size_of(points), example.scan.grid.spacing_mm.min())
        scan = example.scan.coarsened(size_mm / _VOXELS_ACROSS)
        labels = np.concatenate([resize(code[example.labels][None], scan.grid.shape) for code in codes])
        contrast = local_contrast(np.clip(scan.volume[:1], 0, 2), scan.grid, 4.0)
        volume = blur(np.concatenate([labels, contrast]), in_voxels(scan.grid, 0.7))
        probes = rng.choice(points, _PROBES) + rng.normal(0, 0.2 * size_mm, (_PROBES, 3))
        inside = scan.grid.contains(probes)
        return cls(volume, scan.grid, points.mean(axis=0), size_mm, probes[inside] if inside.sum() > 50 else probes)

    def at(self, points_mm: Points) -> FloatArray:
        return sample_points(self.volume, self.grid.to_index(points_mm))


def _similarity(reference: Sketch, other: Sketch, poses: FloatArray) -> FloatArray:
    """Return how well each pose (poses, 4, 4) lays the reference over the other: masks and image, by correlation."""
    moved = reference.probes_mm @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
    a, b = reference.at(reference.probes_mm)[:, None], other.at(moved)
    a, b = a - a.mean(axis=2, keepdims=True), b - b.mean(axis=2, keepdims=True)
    ab, aa, bb = (np.einsum("cpn,cpn->cp", x, y) for x, y in ((a, b), (a, a), (b, b)))
    masks = ab[:-1].sum(axis=0) / np.sqrt(aa[:-1].sum(axis=0) * bb[:-1].sum(axis=0) + 1e-9)
    covered = np.minimum(other.grid.contains(moved).mean(axis=1) / 0.7, 1)
    return np.asarray((masks + _IMAGE_WEIGHT * ab[-1] / np.sqrt(aa[-1] * bb[-1] + 1e-9)) * covered)


def about(linears: FloatArray, source: Points, targets: Points) -> FloatArray:
    """Return the affine maps with the given linear parts that take `source` to `targets`."""
    poses = np.tile(np.eye(4), (len(linears), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = linears, targets - linears @ source
    return poses


def climb(
    scored: Callable[[FloatArray], FloatArray], pose: Matrix, centre_mm: Points, size_mm: float
) -> tuple[float, Matrix]:
    """Return the best score and pose that ever smaller random changes about an anatomy's centre reach."""
    rng, score = np.random.default_rng(0), 0.0
    for spread in _CLIMB_SPREADS:
        rotation, grow, shift = np.split(
            rng.normal(0, spread, (_CLIMB_TRIES, 7)) * (np.arange(_CLIMB_TRIES) > 0)[:, None], [3, 4], 1
        )
        linears = pose[:3, :3] @ from_rotvec(0.15 * rotation) * np.exp(0.04 * grow)[..., None]
        poses = about(linears, centre_mm, apply(pose, centre_mm) + 0.02 * size_mm * shift)
        scores = scored(poses)
        score, pose = float(scores.max()), poses[scores.argmax()]
    return score, pose


def best_pose(
    reference: Sketch, other: Sketch, *, mirror: bool, among: FloatArray | None = None
) -> tuple[float, Matrix]:
    """Return the score and the similarity transform, mirroring or not, from the reference's anatomy to the other's.

    The search starts from the headers' orientation, and from all rotations or those `among` (n, 3, 3) of that hand.
    """
    hand = MIRROR if mirror else np.eye(3)
    others = all_rotations(_ROTATIONS) @ hand if among is None else among[(np.linalg.det(among) < 0) == mirror]
    rotations = np.concatenate([hand[None], others])
    poses = about(rotations * other.size_mm / reference.size_mm, reference.centre_mm, other.centre_mm)
    similarity = partial(_similarity, reference, other)
    finalists = 1 + np.argsort(-similarity(poses[1:]))[:_FINALISTS]
    upright, *others_climbed = (
        climb(similarity, poses[n], reference.centre_mm, other.size_mm) for n in (0, *finalists)
    )
    rotated, rotated_pose = max(others_climbed, key=lambda found: found[0])
    return max(upright, (rotated - _ROTATION_PENALTY, rotated_pose), key=lambda found: found[0])


def first_pose(reference: Example, sketch: Sketch, example: Example, codes: FloatArray) -> Matrix:
    """Return the similarity from the reference to an example. It mirrors if the example is of the other side."""
    if example is reference:
        return affine_of(np.eye(3))
    source, target = reference.landmarks_mm, example.landmarks_mm
    if source is not None and target is not None and len(source) >= 3:
        plain, mirrored = (fit_similarity(source, target, mirror=mirror) for mirror in (False, True))
        plain_gap, mirrored_gap = (np.linalg.norm(apply(pose, source) - target) for pose in (plain, mirrored))
        return mirrored if mirrored_gap < 0.5 * plain_gap - 1e-6 else plain
    return either_pose(sketch, Sketch.of(example, codes))


def either_pose(reference: Sketch, other: Sketch, among: FloatArray | None = None) -> Matrix:
    """Return the best pose of either hand. It mirrors only if that is clearly better."""
    plain_score, plain = best_pose(reference, other, mirror=False, among=among)
    mirrored_score, mirrored = best_pose(reference, other, mirror=True, among=among)
    return mirrored if mirrored_score - _MIRROR_PENALTY > plain_score else plain
