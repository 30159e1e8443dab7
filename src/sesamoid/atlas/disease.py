"""Structures that look unlike the atlas's as a whole, as a muscle does once it has turned to fat.

Left alone, the match would squeeze such a structure into whatever healthy tissue lies beside it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sesamoid.geometry import FloatArray, Grid, IntArray
from sesamoid.geometry.filters import resize
from sesamoid.geometry.votes import Votes
from sesamoid.registration.level import Level

_UNUSUAL = 0.15  # of the range from dark to bright: more than healthy people and scanners differ by
_REPLACED = 0.3  # half way from muscle to fat
_DROPS = 1.5  # times the atlas's usual error: so much cannot be mere correction
_CORE_SHARE = 0.8  # of a coarse voxel, in which the training scans agree on one label
_LEAST_CORE_VOXELS = 25  # in a smaller structure, a rough pose alone would explain a difference


def cores(votes: Votes, coarse: IntArray) -> IntArray:
    """Return the votes' labels on a `coarse` grid, with 0 at each voxel that does not lie well within one structure."""
    sure = votes.shares[0].copy()
    for axis in np.flatnonzero(np.less(coarse.shape, sure.shape)):
        sure[np.diff(votes.winners, axis=axis, append=np.uint16(0)) != 0] = 0
    return np.asarray(coarse * (resize(sure[None], coarse.shape)[0] > _CORE_SHARE))


def unusual_shifts(gaps: FloatArray, owners: IntArray) -> dict[int, FloatArray]:
    """Return, for each label that differs unusually from the atlas, the median of its `gaps` (channel, i, j, k)."""
    judged = np.flatnonzero(np.bincount(owners.ravel())[1:] >= _LEAST_CORE_VOXELS) + 1
    shifts = {label: np.median(gaps[:, owners == label], axis=1) for label in judged.tolist()}
    return {label: shift for label, shift in shifts.items() if np.abs(shift).max() > _UNUSUAL}


def replaced(shifts: dict[int, FloatArray]) -> list[int]:
    """Return the labels that look like another tissue altogether."""
    return [label for label, shift in shifts.items() if np.abs(shift).max() > _REPLACED]


def spared(found: Votes, fused: Votes, labels: Sequence[int], usual_dice: float) -> Votes:
    """Return the network's labels, but the `fused` ones for those of some replaced `labels` that it has dropped.

    Unless it was trained on the like, the network takes such a structure for that tissue and cuts it out of its mask.
    It has done so if it drops more of the structure than an atlas of the `usual_dice` can be wrong about.
    """

    def dropped(label: int) -> bool:
        there = fused.winners == label
        return bool(np.count_nonzero(found.winners[there] == 0) > _DROPS * (1 - usual_dice) * np.count_nonzero(there))

    lost = list(filter(dropped, labels))
    if not lost:
        return found
    concerned = np.isin(fused.winners, lost) | np.isin(found.winners, lost)
    return Votes(np.where(concerned, fused.labels, found.labels), np.where(concerned, fused.shares, found.shares))


def shifted(
    levels: Sequence[Level],
    votes: Votes,
    shifts: dict[int, FloatArray],
    describe: Callable[[FloatArray, Grid], FloatArray],
) -> Sequence[Level]:
    """Return the atlas's levels as they would be if some labels were brighter by their `shifts` (channel)."""
    if not shifts:
        return levels
    table = np.zeros((len(levels[0].mean) // 2, votes.labels.max() + 1), np.float32)
    table[:, list(shifts)] = np.transpose(list(shifts.values()))
    change = votes.mixed(table)

    def moved(level: Level) -> Level:
        usual = level.mean[: len(change)]
        before, after = (describe(volume, level.grid) for volume in (usual, usual + resize(change, level.grid.shape)))
        return replace(level, mean=level.mean + after - before)

    return [moved(level) for level in levels]
