"""Slices through a case in three planes, packed small enough to travel inside a page."""

import zlib
from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from sesamoid.geometry import BoolArray, FloatArray, Grid, IntArray
from sesamoid.io import label_colour
from sesamoid.report.entries import Scene

# With axes running this way, slices across each are axial, coronal and sagittal, as radiologists hang them.
_VIEWING_AXES = orientations.axcodes2ornt("IPL")
# Anatomy shown on each side of the labels, as a share of their longest extent: enough to see a misplaced outline.
_MARGIN = 0.3
# Percentiles drawn as black and white, so that a few bright vessels do not darken the rest.
_WINDOW = (0.5, 99.5)
_BRIGHTEST = 215  # of 255, so that the white outline of a reference shows on bright tissue
_JPEG_QUALITY = 75


@dataclass(frozen=True)
class Detail:
    """At most this many slices in each plane, of at most this many pixels a side."""

    slices: int
    pixels: int


def pack(scene: Scene, detail: Detail) -> dict[str, Any]:
    """Return a scene as the JSON that the page's viewer draws. Slices are the scan's own voxels, never resampled."""
    shown = scene.image or scene.labels
    if shown is None:
        return {"note": scene.note, "planes": [], "labels": [], "landmarks": []}
    turn = orientations.ornt_transform(orientations.io_orientation(shown.grid.affine), _VIEWING_AXES)
    maps = {role: labels for role, labels in (("labels", scene.labels), ("truth", scene.truth)) if labels}
    volumes = {role: labels.data for role, labels in maps.items()}
    if scene.image:
        volumes["image"] = scene.image.channels[0]
    volumes = {role: orientations.apply_orientation(data, turn) for role, data in volumes.items()}
    shape = next(iter(volumes.values())).shape
    grid = Grid(shape, shown.grid.affine @ orientations.inv_ornt_aff(turn, shown.grid.shape))

    spans = _labelled_slices([volumes[role] != 0 for role in maps], shape)
    low, high = np.array([(span[0], span[-1] + 1) for span in spans]).T
    margin = np.ceil(_MARGIN * ((high - low) * grid.spacing_mm).max() / grid.spacing_mm).astype(int)
    start, stop = np.maximum(low - margin, 0), np.minimum(high + margin, shape)
    box = tuple(map(slice, start, stop, -((start - stop) // detail.pixels)))
    values = np.unique([0, *(value for labels in maps.values() for value in labels.values)])
    names = {value: name for labels in reversed(maps.values()) for value, name in labels.names.items()}
    return {
        "note": scene.note,
        "planes": [_plane(volumes, grid, box, axis, _spread(spans[axis], detail.slices), values) for axis in range(3)],
        "labels": [_legend(value, names.get(value, "")) for value in values[1:].tolist()],
        "landmarks": _landmarks(scene, grid),
    }


def _labelled_slices(masks: list[BoolArray], shape: tuple[int, ...]) -> list[IntArray]:
    """Return for each axis the slices that hold a label: all of them, if none does."""
    labelled = np.logical_or.reduce(masks)
    if not labelled.any():
        return [np.arange(size) for size in shape]
    return [np.flatnonzero(labelled.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]


def _spread(slices: IntArray, count: int) -> IntArray:
    """Return the middle ones of `count` equal shares of the slices."""
    return np.unique(slices[((np.arange(count) + 0.5) * len(slices) / count).astype(int)])


def _plane(
    volumes: dict[str, NDArray[Any]], grid: Grid, box: tuple[slice, ...], axis: int, stack: IntArray, values: IntArray
) -> dict[str, Any]:
    across = [other for other in range(3) if other != axis]
    part: tuple[Any, ...] = (stack, *(box[other] for other in across))
    cuts = {role: np.moveaxis(data, axis, 0)[part] for role, data in volumes.items()}
    return {
        "slices": stack.tolist(),
        "of": grid.shape[axis],
        "size": next(iter(cuts.values())).shape[1:],
        "start": [int(box[other].start) for other in across],
        "step": [int(box[other].step) for other in across],
        "spacing_mm": grid.spacing_mm[across].round(4).tolist(),
        **{role: _jpeg(cut) if role == "image" else _deflated(cut, values) for role, cut in cuts.items()},
    }


def _jpeg(slices: FloatArray) -> str:
    """Return the slices, one above another, as one picture."""
    import PIL.Image

    black, white = np.percentile(slices.ravel()[::7], _WINDOW)
    grey = np.clip((slices - black) * (_BRIGHTEST / ((white - black) or 1)), 0, _BRIGHTEST).astype(np.uint8)
    picture = BytesIO()
    PIL.Image.fromarray(grey.reshape(-1, grey.shape[2])).save(picture, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return b64encode(picture.getvalue()).decode()


def _deflated(slices: IntArray, values: IntArray) -> str:
    """Return each pixel's place in `values` as compressed 16-bit numbers."""
    return b64encode(zlib.compress(np.searchsorted(values, slices).astype("<u2").tobytes())).decode()


def _legend(value: int, name: str) -> dict[str, Any]:
    return {
        "name": f"{value} {name}".strip(),
        "colour": "#" + bytes(round(255 * part) for part in label_colour(value)).hex(),
    }


def _landmarks(scene: Scene, grid: Grid) -> list[dict[str, Any]]:
    if scene.landmarks is None:
        return []
    indices = grid.to_index(scene.landmarks.points_mm).round(1).tolist()
    return [{"at": at, "absent": absent} for at, absent in zip(indices, scene.landmarks.absent.tolist(), strict=True)]
