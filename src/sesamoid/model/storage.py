"""The model file: a zip of one JSON tree and the raw arrays that it names. Reading it runs no code.

What is built from the file is decided by the type annotations of the class asked for, never by the file. Each class
checks its own shapes and indices when it is made.
"""

import dataclasses
import hashlib
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from sesamoid.compute import each
from sesamoid.errors import LimitError, ModelError
from sesamoid.io import atomic
from sesamoid.io.limits import MAX_MODEL_BYTES

FORMAT = 1
_TREE = "model.json"
_MOST_TREE_BYTES = 2**26
_SAMPLE_BYTES, _WORTH_PACKING = 2**18, 0.7  # a member is packed if a sample of it shrinks to this share
_TYPES = ("|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8")

Stored = TypeVar("Stored")


def _flatten(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        return {"array": len(arrays) - 1, "type": arrays[-1].dtype.str, "shape": value.shape}
    if dataclasses.is_dataclass(value):
        return {field.name: _flatten(getattr(value, field.name), arrays) for field in _kept(value)}
    if isinstance(value, Mapping | tuple):
        return [_flatten(item, arrays) for item in (value.items() if isinstance(value, Mapping) else value)]
    return value.item() if isinstance(value, np.generic) else value


def _kept(instance: Any) -> list[dataclasses.Field[Any]]:
    """Return the fields to store: not a grid's record of the file header that it came from."""
    return [field for field in dataclasses.fields(instance) if field.repr]


def _array(kind: Any, node: Any, members: Mapping[str, bytearray]) -> NDArray[Any]:
    scalar = get_args(get_args(kind)[1])[0]
    if node["type"] not in _TYPES or not np.issubdtype(node["type"], get_origin(scalar) or scalar):
        raise ValueError("an array is of the wrong type")
    array: NDArray[Any] = np.frombuffer(members[f"{node['array']}.bin"], node["type"]).reshape(node["shape"])
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError("an array holds values that are not numbers")
    return array


def _rebuild(kind: Any, node: Any, members: Mapping[str, bytearray]) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if node is None else _rebuild(next(part for part in parts if part is not NoneType), node, members)
    if origin is np.ndarray:
        return _array(kind, node, members)
    if origin is tuple:
        return tuple(_rebuild(parts[0], item, members) for item in node)
    if origin is Mapping:
        return {_rebuild(parts[0], key, members): _rebuild(parts[1], item, members) for key, item in node}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{field.name: _rebuild(hints[field.name], node[field.name], members) for field in _kept(kind)})
    if not isinstance(node, (int, float) if kind is float else kind) or (kind is float and not math.isfinite(node)):
        raise ValueError("a setting is of the wrong type")
    return node


def fingerprint(value: Any) -> str:
    """Return a short name that changes whenever the content does."""
    arrays: list[NDArray[Any]] = []
    tree = _flatten(value, arrays)
    return hashlib.sha256(json.dumps([tree, [zlib.crc32(array.data) for array in arrays]]).encode()).hexdigest()[:12]


def _packing(content: bytes | memoryview) -> int:
    """Return how to store a member. Noisy intensities barely shrink, and unpacking them would delay every start."""
    sample = content[len(content) // 2 :][:_SAMPLE_BYTES]
    return zipfile.ZIP_DEFLATED if len(zlib.compress(sample, 1)) < _WORTH_PACKING * len(sample) else zipfile.ZIP_STORED


def save(value: Any, path: Path) -> None:
    arrays: list[NDArray[Any]] = []
    tree = json.dumps({"format": FORMAT, "model": _flatten(value, arrays)}, allow_nan=False).encode()
    members = {_TREE: tree} | {f"{n}.bin": array.reshape(-1).view(np.uint8).data for n, array in enumerate(arrays)}
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, _packing(content), compresslevel=1)  # undated


def load(kind: type[Stored], path: Path) -> Stored:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > MAX_MODEL_BYTES or archive.getinfo(_TREE).file_size > _MOST_TREE_BYTES:
                raise LimitError(f"{path}: unpacks to {size:,} bytes, which is past the limit for a model.")
            tree = json.loads(archive.read(_TREE))
            if tree["format"] > FORMAT:
                raise ModelError(
                    f"{path}: was saved by a newer Sesamoid (format {int(tree['format'])}). Upgrade to open it."
                )
            names = archive.namelist()
            members = dict(zip(names, each(lambda name: bytearray(archive.read(name)), names), strict=True))
            value: Stored = _rebuild(kind, tree["model"], members)
            return value
    except (LimitError, ModelError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelError(f"{path}: cannot be opened ({error.strerror}). Give the file that `train` wrote.") from error
    except Exception as error:  # damage can surface anywhere in unzipping, parsing or checking
        raise ModelError(
            f"{path}: is damaged, or is not a Sesamoid model. Copy it again, or train it again."
        ) from error
