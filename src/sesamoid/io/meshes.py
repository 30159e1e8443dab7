"""Surfaces as Slicer reads them: in LPS millimetres, and saying so in their header."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sesamoid.errors import InputError, OutputError
from sesamoid.geometry import FloatArray, IntArray, LabelMap, Points, apply
from sesamoid.io.files import AnyPath, atomic
from sesamoid.io.segments import ranks
from sesamoid.io.volume import LPS

_TITLE = "Sesamoid SPACE=LPS"
_LONGEST_NAME = 50  # characters of a label's name in a file's


def _vtk(vertices: Points, faces: IntArray, values: FloatArray | None, name: str) -> Iterator[bytes]:
    yield f"# vtk DataFile Version 4.2\n{_TITLE}\nBINARY\nDATASET POLYDATA\nPOINTS {len(vertices)} float\n".encode()
    yield vertices.astype(">f4").tobytes()
    yield f"\nPOLYGONS {len(faces)} {4 * len(faces)}\n".encode()
    yield np.insert(faces, 0, 3, axis=1).astype(">i4").tobytes() + b"\n"
    if values is not None:
        yield f"POINT_DATA {len(vertices)}\nSCALARS {name} float 1\nLOOKUP_TABLE default\n".encode()
        yield values.astype(">f4").tobytes() + b"\n"


def _ply(vertices: Points, faces: IntArray, values: FloatArray | None, name: str) -> Iterator[bytes]:
    properties = "".join(f"property float {column}\n" for column in [*"xyz", *([] if values is None else [name])])
    yield f"ply\nformat binary_little_endian 1.0\ncomment {_TITLE}\nelement vertex {len(vertices)}\n".encode()
    yield f"{properties}element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n".encode()
    yield (vertices if values is None else np.column_stack([vertices, values])).astype("<f4").tobytes()
    records = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, faces
    yield records.tobytes()


def _stl(vertices: Points, faces: IntArray, values: FloatArray | None, name: str) -> Iterator[bytes]:
    corners = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    records = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), np.finfo(float).tiny)
    records["corners"] = corners
    yield _TITLE.encode().ljust(80) + len(faces).to_bytes(4, "little") + records.tobytes()


_FORMATS = {".vtk": _vtk, ".ply": _ply, ".stl": _stl}


def write_mesh(
    vertices_mm: Points, faces: IntArray, path: AnyPath, *, values: FloatArray | None = None, name: str = "value"
) -> None:
    """Write triangles (n, 3) over RAS vertices as .vtk, .ply or .stl. The first two keep `values`, one a vertex."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS or (suffix == ".stl" and values is not None):
        choices = ".vtk, .ply or .stl" if values is None else ".vtk or .ply, which hold a value for each vertex"
        raise OutputError(f"{path}: this mesh cannot be written in that format. End the name with {choices}.")
    if values is not None and np.shape(values) != (len(vertices_mm),):
        raise InputError(f"a mesh of {len(vertices_mm)} vertices needs as many values, got {np.shape(values)}.")
    vertices, faces = apply(LPS, np.reshape(vertices_mm, (-1, 3))), np.reshape(faces, (-1, 3)).astype(np.int64)
    parts = _FORMATS[suffix](vertices, faces, None if values is None else np.asarray(values), re.sub(r"\W", "_", name))
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.writelines(parts)


def _surfaces(labels: LabelMap) -> Iterator[tuple[int, Points, IntArray]]:
    """Yield each label's closed surface, with its triangles facing outwards."""
    from scipy.ndimage import find_objects
    from skimage.measure import marching_cubes

    values = labels.values
    mirrored = np.linalg.det(labels.grid.affine) < 0
    for value, box in zip(values.tolist(), find_objects(ranks(labels)), strict=True):
        vertices, faces, _, _ = marching_cubes(np.pad(labels.data[box] == value, 1), 0.5, method="lorensen")
        yield value, labels.grid.crop(box).to_world(vertices - 1), faces if mirrored else faces[:, ::-1]


def write_surfaces(labels: LabelMap, path: AnyPath) -> list[Path]:
    """Write every label's surface into one mesh file, or into a folder as VALUE_NAME.vtk, and return the files."""
    path, surfaces = Path(path), list(_surfaces(labels))
    if path.suffix.lower() not in _FORMATS:
        files = []
        for value, vertices, faces in surfaces:
            name = re.sub(r"\W+", "_", f"{value} {labels.names.get(value, '')[:_LONGEST_NAME]}").strip("_")
            files.append(path / f"{name}.vtk")
            write_mesh(vertices, faces, files[-1])
        return files
    sizes = [len(vertices) for _, vertices, _ in surfaces]
    starts = np.cumsum([0, *sizes])
    vertices = np.vstack([np.empty((0, 3)), *(surface[1] for surface in surfaces)])
    faces = np.vstack([np.empty((0, 3), int), *(one[2] + start for one, start in zip(surfaces, starts, strict=False))])
    values = None if path.suffix.lower() == ".stl" else np.repeat(labels.values, sizes).astype(np.float32)
    write_mesh(vertices, faces, path, values=values, name="label")
    return [path]
