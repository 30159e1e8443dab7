"""Left and right: which labels are each other's mirror images, learned from the training scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.atlas.example import Example, label_codes
from sesamoid.atlas.poses import Sketch, best_pose, first_pose
from sesamoid.compute import Progress, each, no_progress
from sesamoid.errors import DatasetError
from sesamoid.geometry import FloatArray, IntArray, Matrix
from sesamoid.geometry.rotations import MIRROR, angle_between, nearest_rotation
from sesamoid.geometry.transform import Transform
from sesamoid.registration.deform import Moving, agreement, deform
from sesamoid.registration.level import Level, affordable, pyramid
from sesamoid.registration.similarity import local_contrast

_FINEST_VOXELS = 300_000
_MOST_TO_MIRROR = 10  # with more scans, their mirror images double the time for little
_ENOUGH_TO_JUDGE = 3
_LEAST_OVERLAP = 0.6  # share of the labelled volume that must land on its partner
_LEAST_AGREEMENT = 0.62  # of an image with its own mirror image, for the anatomy to count as symmetric
_MOST_TURN = np.pi / 2  # beyond this, a mirror is nearer to another axis of the body than to left and right


def foreground_codes(count: int) -> FloatArray:
    return (np.arange(count) > 0).astype(np.float32)[None]


def mirror_onto(
    reference: Example, example: Example, count: int, among: FloatArray | None = None
) -> tuple[Matrix, float, FloatArray]:
    """Lay the mirror image of an example over the reference, heeding no label's value.

    The search starts from all reflections, or those `among` (n, 3, 3).

    Return the pose, how well the images agree, and the volume (reference label, example label) that they share.
    """
    codes = foreground_codes(count)
    _, pose = best_pose(Sketch.of(reference, codes), Sketch.of(example, codes), mirror=True, among=among)
    box = reference.scan.grid.box_around(reference.points_mm, 3 * reference.scan.grid.spacing_mm.min())
    grid = reference.scan.grid.crop(box)
    fixed, moving = (Moving(np.clip(e.scan.volume, 0, 2), e.scan.grid, local_contrast) for e in (reference, example))
    grids = affordable(pyramid(grid), _FINEST_VOXELS)[:3]
    features = [fixed.seen(level, Transform.affine(level, np.eye(4)))[0] for level in grids]
    levels = [Level(level, mean, np.ones_like(mean)) for level, mean in zip(grids, features, strict=True)]
    transform = deform(levels[:2], moving, Transform.affine(grids[-1], pose))
    lookup = replace(transform, grid=grid).onto(example.scan.grid)
    pairs = reference.labels[box].astype(np.int64) * count + lookup.labels(example.labels)
    shared = np.bincount(pairs[lookup.inside()], minlength=count**2).reshape(count, count)
    return pose, agreement(*moving.against(levels[-1], transform)), shared.astype(float)


def partners(shared: FloatArray, least_overlap: float = _LEAST_OVERLAP) -> IntArray | None:
    """Return the label that each becomes in a mirror, from the volumes they share, or None if they do not pair up."""
    shared = shared + shared.T
    volumes = shared.sum(axis=1)
    dice = 2 * shared / np.maximum(volumes[:, None] + volumes, 1)
    dice[0], dice[:, 0] = 0, 0
    partner = np.arange(len(shared))
    while dice.max() > 0:
        a, b = np.unravel_index(dice.argmax(), dice.shape)
        partner[a], partner[b] = b, a
        dice[[a, b]], dice[:, [a, b]] = 0, 0
    paired = shared[np.arange(len(shared)), partner][1:].sum() / max(volumes[1:].sum(), 1)
    return partner if paired >= least_overlap else None


def symmetry(
    examples: Sequence[Example], count: int, among: FloatArray | None = None
) -> tuple[IntArray, list[Matrix]] | None:
    """Return each label's partner and each example's own mirroring, if the examples look the same in a mirror.

    Any limb looks much the same upside down. So a mirror must swap some labels, or else the header's left and right.
    """
    poses, agreements, shared = zip(*each(lambda one: mirror_onto(one, one, count, among), examples), strict=True)
    partner = partners(np.sum(shared, axis=0))
    if partner is None or np.median(agreements) < _LEAST_AGREEMENT:
        return None
    turn = np.median([angle_between(nearest_rotation(pose[:3, :3]), MIRROR) for pose in poses])
    if among is None and turn > _MOST_TURN and np.array_equal(partner, np.arange(count)):
        return symmetry(examples, count, MIRROR[None])
    return partner, list(poses)


@dataclass(frozen=True, eq=False)
class Sided:
    """Examples with the pose from the first to each; a pose that mirrors shows the other side.

    A new scan may be matched in a mirror if `may_mirror`, and then label index n becomes `other_side[n]`. The examples
    after the first `originals` are mirrored copies. If scans show both sides, label n mirrors `partner[n]` in each.
    """

    examples: list[Example]
    poses: list[Matrix]
    originals: int
    may_mirror: bool
    other_side: IntArray
    partner: IntArray | None = None


def arrange_sides(examples: Sequence[Example], count: int, *, progress: Progress = no_progress) -> Sided:
    """Bring examples of either side into one frame, and add their mirror images if the anatomy is symmetric."""
    first = max(examples, key=lambda example: np.count_nonzero(example.volumes))
    examples = [first, *(example for example in examples if example is not first)]
    other_side: IntArray = np.arange(count)
    opposite = [n for n, example in enumerate(examples) if not np.isin(_present(example), _present(first)).any()]
    mirrored = dict(zip(opposite, each(lambda n: mirror_onto(first, examples[n], count), opposite), strict=True))
    if mirrored:  # each side has label values of its own
        partner = partners(np.sum([shared for _, _, shared in mirrored.values()], axis=0), _LEAST_OVERLAP / 2)
        if partner is None:
            raise DatasetError(
                "some scans share no label with the rest, and are not their mirror images. Train on each kind apart."
            )
        other_side = partner
        examples = [example.relabelled(partner) if n in mirrored else example for n, example in enumerate(examples)]
    codes = label_codes(count)
    sketch = Sketch.of(first, codes)
    poses = each(
        lambda n: mirrored[n][0] if n in mirrored else first_pose(first, sketch, examples[n], codes),
        range(len(examples)),
        progress=progress,
        step="Finding poses",
    )
    few = len(examples) <= _MOST_TO_MIRROR
    symmetric = None if mirrored else symmetry(examples if few else examples[:_ENOUGH_TO_JUDGE], count)
    if symmetric is None:
        return Sided(examples, poses, len(examples), True, other_side)
    partner, mirrorings = symmetric
    # With both sides in view a mirror adds nothing, and could only swap them.
    upright = [n for n, pose in enumerate(poses) if np.linalg.det(pose) > 0]
    copies = [n for n in upright if few and examples[n].landmarks_mm is None]
    return Sided(
        examples + [examples[n].relabelled(partner) for n in copies],
        poses + [mirrorings[n] @ poses[n] for n in copies],
        len(examples),
        len(upright) < len(examples),
        other_side,
        partner,
    )


def _present(example: Example) -> IntArray:
    return np.flatnonzero(example.volumes[1:])
