"""The shape prior as third-order factors, computed from the candidates' distances and never stored."""

from typing import NamedTuple

import numpy as np

from sesamoid.compute import inline, kernel
from sesamoid.geometry.types import FloatArray, IntArray, Points
from sesamoid.landmarks.prior import ShapePrior
from sesamoid.landmarks.shapes import MIN_PERIMETER

# Rows are padded to whole vector registers.
_LANES = 4

Gaussian = tuple[float, float, float, float, float]


@inline
def _cost(ab: float, bc: float, ca: float, gaussian: Gaussian, cap: float) -> float:
    u_ab, u_bc, u_mean, v_bc, v_mean = gaussian
    perimeter = max(ab + bc + ca, MIN_PERIMETER)
    u, v = u_ab * ab + u_bc * bc - u_mean * perimeter, v_bc * bc - v_mean * perimeter
    return min((u * u + v * v) / (perimeter * perimeter), cap)


@inline
def _gaussian(whitening: FloatArray, factor: int) -> Gaussian:
    return whitening[factor, 0], whitening[factor, 1], whitening[factor, 2], whitening[factor, 3], whitening[factor, 4]


@inline
def _distance(points: FloatArray, p: int, i: int, q: int, j: int) -> float:
    x, y, z = points[p, 0, i] - points[q, 0, j], points[p, 1, i] - points[q, 1, j], points[p, 2, i] - points[q, 2, j]
    return np.sqrt(x * x + y * y + z * z)


class Triplets(NamedTuple):
    """Factors for `sesamoid.mrf`. A landmark's labels are its candidates, then one more for being absent."""

    points: FloatArray  # (landmarks, 3, candidates)
    corners: IntArray  # (triplets, 3)
    whitening: FloatArray  # (triplets, 5): the rows of a triangular root of the precision, each with its mean
    cap: float  # the most that a triplet costs
    neutral: float  # what it costs with an absent corner

    @classmethod
    def build(cls, candidates: Points, prior: ShapePrior, weight: float, cap_sigmas: float) -> "Triplets":
        """Charge `weight` times half of each squared Mahalanobis distance, which is limited to `cap_sigmas`."""
        root = np.sqrt(weight / 2) * np.linalg.cholesky(np.linalg.inv(prior.covariance)).mT
        centre = (root @ prior.mean[..., None])[..., 0]
        whitening = np.column_stack([root[:, 0, 0], root[:, 0, 1], centre[:, 0], root[:, 1, 1], centre[:, 1]])
        cap = weight / 2 * cap_sigmas**2 if weight else np.inf
        neutral = -weight * np.expm1(-(cap_sigmas**2) / 2)  # the mean of the capped cost under the Gaussian itself
        return cls(np.ascontiguousarray(candidates.mT), prior.triplets, whitening, float(cap), float(neutral))

    @kernel
    def add_costs(self, factor: int, position: int, labels: IntArray, out: FloatArray) -> None:
        points, corners, whitening, cap, neutral = self
        absent = points.shape[2]
        p, q, r = corners[factor, position], corners[factor, (position + 1) % 3], corners[factor, (position + 2) % 3]
        j, k = labels[q], labels[r]
        out[absent] += neutral
        if j == absent or k == absent:
            for i in range(absent):
                out[i] += neutral
            return
        gaussian, qr = _gaussian(whitening, factor), _distance(points, q, j, r, k)
        for i in range(absent):
            pq, rp = _distance(points, p, i, q, j), _distance(points, p, i, r, k)
            ab, bc, ca = (pq, qr, rp) if position == 0 else (rp, pq, qr) if position == 1 else (qr, rp, pq)
            out[i] += _cost(ab, bc, ca, gaussian, cap)

    @kernel
    def min_marginals(self, factor: int, incoming: FloatArray, outgoing: FloatArray) -> None:
        points, corners, whitening, cap, neutral = self
        absent = points.shape[2]
        size, room = absent + 1, absent + _LANES
        # Gather the candidates that are still in play.
        count, place = np.zeros(3, np.int64), np.empty((3, room), np.int64)
        alive, value, least = np.zeros((3, 3, room)), np.empty((3, room)), np.empty(3)
        for corner in range(3):
            least[corner] = incoming[corner * size + absent]
            for label in range(absent):
                n = count[corner]
                place[corner, n], value[corner, n] = corner * size + label, incoming[corner * size + label]
                if value[corner, n] < np.inf:
                    for axis in range(3):
                        alive[corner, axis, n] = points[corners[factor, corner], axis, label]
                    least[corner] = min(least[corner], value[corner, n])
                    count[corner] += 1
        # Entries with an absent corner need no search.
        for corner in range(3):
            q, r = (corner + 1) % 3, (corner + 2) % 3
            rest = neutral + min(incoming[q * size + absent] + least[r], least[q] + incoming[r * size + absent])
            for label in range(absent):
                outgoing[corner * size + label] = incoming[corner * size + label] + rest
            outgoing[corner * size + absent] = incoming[corner * size + absent] + neutral + least[q] + least[r]

        # The inner loop takes minima element by element, as a running minimum would not vectorise.
        gaussian, padded = _gaussian(whitening, factor), (count[2] + _LANES - 1) // _LANES * _LANES
        bc, best_b = np.empty((count[1], padded)), np.empty((count[1], padded))
        ca, best_a = np.empty(padded), np.empty(padded)
        for b in range(count[1]):
            for c in range(padded):
                bc[b, c], best_b[b, c] = _distance(alive, 1, b, 2, c), np.inf
        for a in range(count[0]):
            for c in range(padded):
                ca[c], best_a[c] = _distance(alive, 0, a, 2, c), np.inf
            for b in range(count[1]):
                ab, both = _distance(alive, 0, a, 1, b), value[0, a] + value[1, b]
                for c in range(padded):
                    total = _cost(ab, bc[b, c], ca[c], gaussian, cap) + both
                    # With min, the first store would become a masked one, which is very slow on some processors.
                    best_a[c], best_b[b, c] = np.fmin(best_a[c], total), min(best_b[b, c], total)
            lowest = outgoing[place[0, a]]
            for c in range(count[2]):
                lowest = min(lowest, best_a[c] + value[2, c])
            outgoing[place[0, a]] = lowest
        for b in range(count[1]):
            lowest = outgoing[place[1, b]]
            for c in range(count[2]):
                lowest = min(lowest, best_b[b, c] + value[2, c])
                outgoing[place[2, c]] = min(outgoing[place[2, c]], best_b[b, c] + value[2, c])
            outgoing[place[1, b]] = lowest
