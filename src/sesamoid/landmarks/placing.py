"""Landmarks from masks: points spread over the atlas's surfaces, which its warps carry to every training scan."""

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.geometry import Points

COUNT = 50
_CHOICES = 20_000
_SETTLING_ROUNDS = 3


def surface_points(atlas: Atlas) -> Points:
    """Return the midpoints of the faces between unlike labels, where most training scans reach."""
    labels = atlas.votes.winners
    if not labels.any():  # the scans agree nowhere
        labels = atlas.members.labels[0]
    covered = (atlas.members.images[:, 0] > 0).mean(axis=0) >= 0.5
    faces = []
    for axis, step in enumerate(np.eye(3) / 2):
        differs = np.diff(labels, axis=axis, append=0) != 0
        faces.append(np.argwhere(differs & covered if (differs & covered).any() else differs) + step)
    return atlas.grid.to_world(np.concatenate(faces))


def spread(points: Points, count: int, taken: Points) -> Points:
    """Return `count` of the points, evenly spaced and away from those already `taken`."""
    points = points[:: len(points) // _CHOICES + 1]
    chosen = list(taken)
    distance = np.linalg.norm(points[:, None] - (taken if len(taken) else points.mean(axis=0)[None]), axis=2).min(
        axis=1
    )
    for _ in range(min(count, len(points))):
        chosen.append(points[distance.argmax()])
        distance = np.minimum(distance, np.linalg.norm(points - chosen[-1], axis=1))
    centres = np.array(chosen)
    for _ in range(_SETTLING_ROUNDS):  # the farthest points are tips, which few scans share: move each into its patch
        owner = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        for n in range(len(taken), len(centres)):
            if len(patch := points[owner == n]):
                centres[n] = patch[np.linalg.norm(patch - patch.mean(axis=0), axis=1).argmin()]
    return centres[len(taken) :]
