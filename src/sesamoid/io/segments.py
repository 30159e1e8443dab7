"""Named segments: which value each takes, and which keeps a voxel that several claim."""

import colorsys
import re
from collections.abc import Iterable, Mapping, Sequence
from math import prod

import numpy as np

from sesamoid.geometry import IntArray, LabelMap
from sesamoid.io.files import name_key
from sesamoid.io.volume import Warn

# What editors call a label that has only a number.
_NUMBERED = re.compile(r"(?:segment|label) ?(\d{1,9})")
_GOLDEN_TURN = 0.6180339887


def label_colour(value: int) -> tuple[float, float, float]:
    """Return a label's red, green and blue, from 0 to 1. Near values get far colours."""
    return colorsys.hsv_to_rgb((value - 1) * _GOLDEN_TURN % 1, (0.55, 0.8, 0.68)[value % 3], (0.8, 0.95)[value % 2])


def segment_key(name: str) -> str:
    """Return what two spellings of one name share, such as `Left femur` and `left_femur`."""
    return re.sub(r"[\s_-]+", " ", name_key(name)).strip()


def segment_name(value: int, names: Mapping[int, str]) -> str:
    return names.get(value) or f"Segment_{value}"


def number_in(name: str) -> int | None:
    """Return the value in a name such as `Segment_3`."""
    match = _NUMBERED.fullmatch(segment_key(name))
    return int(match[1]) or None if match else None


def distinct_values(wanted: Sequence[int], taken: Iterable[int] = ()) -> list[int]:
    """Return each wanted value where it is still free, and otherwise one above all the others."""
    used = {0, *taken}
    spare = max(*used, *wanted, 0)
    values = []
    for value in wanted:
        if value in used:
            value = spare = spare + 1
        used.add(value)
        values.append(value)
    return values


def join_names(table: Mapping[int, str], files: Iterable[Mapping[int, str]]) -> dict[int, str]:
    """Return `table` with a value for each further name in `files`: the first it was given, where that is free."""
    known = {segment_key(name) for name in table.values()}
    new: dict[str, tuple[int, str]] = {}
    for names in files:
        for value, name in names.items():
            if segment_key(name) not in known and not number_in(name):
                new.setdefault(segment_key(name), (value, name))
    values = distinct_values([value for value, _ in new.values()], table)
    return {**table, **{value: name for value, (_, name) in zip(values, new.values(), strict=True)}}


def values_by_name(names: Mapping[int, str], table: Mapping[int, str]) -> dict[int, int]:
    """Return what each value of a file becomes, given a `table` that has been joined with its names.

    `Segment_3` is label 3, unless the values run ahead of such numbers: then they came with an imported label map.
    """
    by_key = {segment_key(name): value for value, name in table.items()}
    numbers = {value: number for value, name in names.items() if (number := number_in(name))}
    if numbers and max(numbers) > max(numbers.values()):
        numbers = {}
    return {value: by_key.get(segment_key(name)) or numbers.get(value, value) for value, name in names.items()}


def merge(segments: Sequence[tuple[int, IntArray]], shape: tuple[int, ...], warn: Warn) -> IntArray:
    """Return one label map of segments, each a value and the flat indices of its voxels.

    A later segment covers an earlier one, as in Slicer, unless it would hide most of it.
    """
    labels = np.zeros(prod(shape), np.min_scalar_type(max((value for value, _ in segments), default=0)))
    for value, voxels in segments:
        labels[voxels] = value
    if shared := sum(len(voxels) for _, voxels in segments) - np.count_nonzero(labels):
        warn(f"has segments that overlap in {shared:,} voxels, and a voxel keeps one label. Part them to choose which.")
        for value, voxels in sorted(segments, key=lambda segment: -len(segment[1])):
            if 2 * np.count_nonzero(labels[voxels] == value) < len(voxels):
                labels[voxels] = value
    return labels.reshape(shape)


def ranks(labels: LabelMap) -> IntArray:
    """Return the labels numbered 1, 2, 3 and so on, in the order of their values."""
    return np.searchsorted(labels.values, labels.data, side="right").astype(np.uint16)
