"""Each part of a model as an explicit, versioned state: JSON values and named arrays.

What is built from a state is decided by this table and the parts' type annotations, never by the file. Each part checks
its own shapes and indices when it is made.
"""

import math
from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from sesamoid.atlas.atlas import Atlas, ByteScale, Members
from sesamoid.forest import Tree
from sesamoid.geometry import Grid, LabelMap
from sesamoid.geometry.votes import Votes
from sesamoid.landmarks.canvas import ContextFeatures
from sesamoid.landmarks.context import ContextLocator
from sesamoid.landmarks.detector import Detector, Voter
from sesamoid.landmarks.gabor import GaborFeatures
from sesamoid.landmarks.invariant import GaborLocator
from sesamoid.landmarks.prior import ShapePrior
from sesamoid.model.assess import Estimator, Usual
from sesamoid.model.contents import Contents, History
from sesamoid.model.pipeline import Pipeline
from sesamoid.model.plan import Plan, TrainingOptions
from sesamoid.network import Architecture, Layer, Network
from sesamoid.refine.inputs import Encoding
from sesamoid.refine.plan import NetworkPlan
from sesamoid.refine.refiner import Refiner
from sesamoid.registration.level import Level
from sesamoid.registration.settings import Matching

State = Any
"""A tree of dictionaries and lists, with JSON values and arrays for leaves."""


class Part(NamedTuple):
    """A class, the version of its state, and the names in that. Change the names or their meaning, and raise it."""

    kind: type
    version: int
    fields: str


_LOCATOR = "points_mm size_mm prior detector usual_rotations may_mirror"
PARTS = {
    "model": Part(
        Contents, 1, "values names other_side landmark_names channel_names pipeline history regions former_identity"
    ),
    "history": Part(History, 1, "release scans subjects unlabelled losses"),
    "pipeline": Part(Pipeline, 1, "plan locator atlas refiner estimator"),
    "plan": Part(
        Plan, 1, "options network solver matching proposals rivals rematch alone_weight views islands spare_replaced"
    ),
    "options": Part(TrainingOptions, 1, "features triplets effort paper device seed"),
    "network plan": Part(
        NetworkPlan,
        1,
        "spacing_mm neighbours patch patches unlabelled_patches steps strength alone_share cut_share "
        "contrast_share rotation guided any_rotation",
    ),
    "matching": Part(
        Matching, 1, "local_contrast cap search_voxels reaches steps_voxels smoothness cycles warm_start polish"
    ),
    "context locator": Part(ContextLocator, 1, f"{_LOCATOR} coarse"),
    "gabor locator": Part(GaborLocator, 1, _LOCATOR),
    "shape prior": Part(ShapePrior, 1, "triplets mean covariance shape_mm spread_mm"),
    "detector": Part(Detector, 1, "features spacing_mm layers probes_mm voters"),
    "context features": Part(ContextFeatures, 1, "near_window far_window far_blur"),
    "gabor features": Part(GaborFeatures, 1, "wavelengths_voxels"),
    "voter": Part(Voter, 1, "tree landmark weight way_mm"),
    "tree": Part(Tree, 1, "feature threshold children"),
    "atlas": Part(Atlas, 1, "levels votes members contrast_voxels"),
    "level": Part(Level, 1, "grid mean weight"),
    "votes": Part(Votes, 1, "labels shares"),
    "members": Part(Members, 1, "images labels scale"),
    "byte scale": Part(ByteScale, 1, "steps_per_unit zero"),
    "refiner": Part(Refiner, 1, "spacing_mm encoding network claim_voxels oversampling any_rotation knows_cuts"),
    "encoding": Part(Encoding, 1, "class_of neighbours centre gain"),
    "network": Part(Network, 1, "architecture layers"),
    "architecture": Part(Architecture, 1, "inputs classes widths depths depth_stride prior_gain"),
    "layer": Part(Layer, 1, "weights bias"),
    "estimator": Part(Estimator, 1, "usual weights baselines error subjects"),
    "usual": Part(Usual, 1, "fit sureness dice label_dice volumes_mm3 spreads intensities pieces"),
    "grid": Part(Grid, 1, "shape affine"),
    "label map": Part(LabelMap, 1, "data grid names"),
}


def to_state(value: Any) -> State:
    """Return the state of a part, or of a value in one."""
    if isinstance(value, np.ndarray | str | NoneType):
        return value
    if isinstance(value, Mapping | tuple):
        return [to_state(item) for item in (value.items() if isinstance(value, Mapping) else value)]
    for name, part in PARTS.items():
        if isinstance(value, part.kind):
            fields = {field: to_state(getattr(value, field)) for field in part.fields.split()}
            return {"part": name, "version": part.version} | fields
    return value.item() if isinstance(value, np.generic) else value


def from_state(kind: Any, state: State) -> Any:
    """Return the value of a state, which must be of the annotated `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(state, dict):
        part = PARTS[state["part"]]
        if state["version"] != part.version or not issubclass(part.kind, kind):
            raise ValueError("a part is out of place")
        hints = get_type_hints(part.kind)
        return part.kind(**{field: from_state(hints[field], state[field]) for field in part.fields.split()})
    if origin is tuple:
        return tuple(from_state(arguments[0], item) for item in state)
    if origin is Mapping:
        return {from_state(arguments[0], key): from_state(arguments[1], item) for key, item in state}
    if not _fits(kind, state):
        raise ValueError("a value is of the wrong type")
    return state


def _fits(kind: Any, leaf: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union:
        return any(_fits(argument, leaf) for argument in arguments)
    if origin is Literal:
        return leaf in arguments
    if origin is NDArray:
        return np.issubdtype(leaf.dtype, get_origin(arguments[0]) or arguments[0])
    if kind is float:
        return isinstance(leaf, int | float) and math.isfinite(leaf)
    return isinstance(leaf, kind)
