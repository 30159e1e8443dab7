"""Migrating the state of format 1, which Sesamoid 0.1.0 wrote, to that of format 2.

That release kept many constants in its code. They are written out here, so that no later default can change them.
"""

from typing import Any

import numpy as np

from sesamoid.model.storage.parts import State

_WIDTHS = (16, 32, 48, 64)
_SIGN_WEIGHTS = (0.4, 0.4, 0.0, 0.25, 0.3, 0.6, 0.0, 0.02, 0.0)  # the first two make up its one sign, sureness
_VOLUME_SPREAD = 0.3


def _part(name: str, /, **fields: Any) -> State:
    return {"part": name, "version": 1} | fields


def as_released(tree: Any) -> Any:
    """Return the JSON from which 0.1.0 made a model's identity: without a field that it ignored."""
    return tree | {"locator": {key: value for key, value in tree["locator"].items() if key != "good_fit"}}


def migrate(old: State, *, identity: str) -> State:
    """Return the state in format 2. The model keeps its `identity`, so that its results are still its own."""
    atlas, regions = _atlas(old["atlas"]), old["regions"]
    channels = atlas["members"]["images"].shape[1]
    pipeline = _part(
        "pipeline",
        plan=_plan(old["locator"]),
        locator=_locator(old["locator"]),
        atlas=atlas,
        refiner=_refiner(old["corrector"], channels),
        estimator=_estimator(old["calibration"], old["atlas"], len(old["values"]) + 1, channels),
    )
    return _part(
        "model",
        **{key: old[key] for key in ("values", "names", "other_side", "landmark_names")},
        channel_names=[],
        pipeline=pipeline,
        history=_part("history", release="0.1.0", scans=None, subjects=None, unlabelled=0, losses=[]),
        regions=regions and _part("label map", **regions | {"grid": _part("grid", **regions["grid"])}),
        former_identity=identity,
    )


def _plan(locator: State) -> State:
    features, triplets = "context" if locator["coarse"] else "gabor", len(locator["prior"]["triplets"])
    options = _part("options", features=features, triplets=triplets, effort=1.0, paper=None, device="cpu", seed=0)
    matching = _part(
        "matching",
        local_contrast=True,
        cap=4.0,
        search_voxels=60_000,
        reaches=[2, 1],
        steps_voxels=[1.0, 1.0],
        smoothness=0.3,
        cycles=1,
        warm_start=False,
        polish=True,
    )
    return _part(
        "plan",
        options=options,
        network=None,
        solver="ascent",
        matching=matching,
        proposals=False,
        rivals=1,
        rematch=False,
        alone_weight=0.0,
        views=2,
        islands=False,
        spare_replaced=True,
    )


def _locator(old: State) -> State:
    shared = {key: old[key] for key in ("points_mm", "size_mm", "may_mirror")}
    shared |= {"prior": _part("shape prior", **old["prior"]), "usual_rotations": old["usual_turns"]}
    if old["coarse"] is None:
        gabor = _part("gabor features", wavelengths_voxels=[3.5 * 2 ** (n / 2) for n in range(5)])
        return _part("gabor locator", **shared | {"may_mirror": False}, detector=_detector(old["fine"], gabor))
    context = _part("context features", near_window=4.0, far_window=10.0, far_blur=1.3)
    return _part(
        "context locator", **shared, detector=_detector(old["fine"], context), coarse=_detector(old["coarse"], context)
    )


def _detector(old: State, features: State) -> State:
    voters = [_part("voter", **voter | {"tree": _part("tree", **voter["tree"])}) for voter in old["voters"]]
    return _part("detector", **old | {"voters": voters}, features=features)


def _atlas(old: State) -> State:
    return _part(
        "atlas",
        levels=[_part("level", **level | {"grid": _part("grid", **level["grid"])}) for level in old["levels"]],
        votes=_part("votes", **old["votes"]),
        members=_part("members", **old["members"], scale=_part("byte scale", steps_per_unit=110.0, zero=24.0)),
        contrast_voxels=2.0,
    )


def _refiner(old: State, channels: int) -> State:
    classes = int(old["class_of"].max()) + 1
    return _part(
        "refiner",
        spacing_mm=old["spacing_mm"],
        encoding=_part("encoding", class_of=old["class_of"], neighbours=0, centre=0.5, gain=3.0),
        network=_network(old["network"], classes, channels),
        claim_voxels=1.2,
        oversampling=None,
        any_rotation=False,
        knows_cuts=False,
    )


def _network(old: State, classes: int, channels: int) -> State:
    """Return the same function in PyTorch's layout. Weights were (i, j, k, in, out), padded to fit vector registers.

    A block's voxels were folded into the channels of one, so a 1 x 1 x 1 kernel did what a strided one does now.
    """
    flat_levels = old["flat_levels"]
    levels, stride = (4, (1, 2, 2)) if flat_levels else (3, (2, 2, 2))
    first, *hidden, last = old["layers"]
    used = np.r_[:classes, -1 - channels : 0]
    layers = [(first["weights"][:, :, :, used].transpose(4, 3, 0, 1, 2), first["bias"])]
    for number, layer in enumerate(hidden):
        weights, bias = layer["weights"], layer["bias"]
        if weights.shape[2] == 3:
            layers.append((weights.transpose(4, 3, 0, 1, 2), bias))
        elif number < 2 * (levels - 1):
            layers.append((weights.reshape(*stride, -1, len(bias)).transpose(4, 3, 0, 1, 2), bias))
        else:  # each voxel of a block had a bias of its own
            unfolded = weights.reshape(weights.shape[3], *stride, -1).transpose(0, 4, 1, 2, 3)
            layers.append((unfolded, bias.reshape(*stride, -1).transpose(3, 0, 1, 2)))
    layers.append((last["weights"][0, 0, 0, :, :classes].T, last["bias"][:classes]))
    architecture = _part(
        "architecture",
        inputs=len(used),
        classes=classes,
        widths=list(_WIDTHS[:levels]),
        depths=[1 if level < flat_levels else 3 for level in range(levels)],
        depth_stride=stride[0],
        prior_gain=1.5,
    )
    states = [_part("layer", weights=weights.copy(), bias=bias.copy()) for weights, bias in layers]
    return _part("network", architecture=architecture, layers=states)


def _estimator(calibration: State, atlas: State, count: int, channels: int) -> State:
    """Return an estimator that predicts the usual Dice at the usual sureness, with sizes taken from the atlas."""
    finest, labels = atlas["levels"][-1], atlas["members"]["labels"][0].ravel()
    sizes = np.bincount(labels, minlength=count)
    sums = [np.bincount(labels, channel.ravel(), count) for channel in finest["mean"][:channels]]
    sureness, dice = calibration["usual"]["sureness"], calibration["dice"]
    usual = _part(
        "usual",
        **calibration["usual"],
        dice=dice,
        label_dice=np.full(count, float(dice[-1])),
        volumes_mm3=np.r_[0, sizes[1:]] * abs(np.linalg.det(finest["grid"]["affine"])),
        spreads=np.full(count, _VOLUME_SPREAD),
        intensities=np.transpose(sums) / np.maximum(sizes, 1)[:, None],
        pieces=np.ones(count, np.int64),
    )
    baselines = np.full(count, 1 - dice[-1] - sum(_SIGN_WEIGHTS[:2]) * (1 - sureness))
    return _part("estimator", usual=usual, weights=np.array(_SIGN_WEIGHTS), baselines=baselines, error=0.1, subjects=0)
