"""Gradient-boosted trees on features of one byte, run on many samples at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sesamoid.compute import kernel, split, thread_count

_FIRST_LEAF = 128  # a byte names a split below this and a leaf from here on
_BLOCK = 1024
_SETTINGS = {
    "objective": "binary",
    "num_leaves": 64,
    "min_data_in_leaf": 100,
    "lambda_l2": 10.0,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}


@kernel
def _score(
    start: int, stop: int, splits: NDArray[np.uint16], leaves: NDArray[np.float32], table: NDArray[np.uint8], out: Any
) -> None:
    """Apply every split to a whole block of samples in turn: more sums than descending, but 32 at a time."""
    places = np.empty(_BLOCK, np.uint8)
    for block in range(start, stop):
        low, high = block * _BLOCK, min((block + 1) * _BLOCK, len(out))
        scores = out[low:high]
        for tree in range(len(splits)):
            for n in range(len(scores)):
                places[n] = 0
            for node in range(splits.shape[1]):
                values, here = table[splits[tree, node, 0], low:high], np.uint8(node)
                threshold = np.uint8(splits[tree, node, 1])
                left, right = np.uint8(splits[tree, node, 2]), np.uint8(splits[tree, node, 3])
                for n in range(len(values)):
                    child = right if values[n] > threshold else left
                    place = places[n]
                    places[n] = child if place == here else place
            gains = leaves[tree]
            for n in range(len(scores)):
                scores[n] += gains[places[n] & (_FIRST_LEAF - 1)]


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """`splits` (tree, node, 4) holds feature, threshold and the two children; `leaves` (tree, 128) holds log odds."""

    splits: NDArray[np.uint16]
    leaves: NDArray[np.float32]

    def __post_init__(self) -> None:
        if self.splits.ndim != 3 or self.splits.shape[2] != 4 or self.leaves.shape != (len(self.splits), _FIRST_LEAF):
            raise ValueError("boosted trees need four numbers a split and a full table of leaves")

    @property
    def features(self) -> int:
        """How many features the trees may read."""
        return int(self.splits[..., 0].max(initial=0)) + 1

    @classmethod
    def grow(cls, table: NDArray[np.uint8], truth: NDArray[np.bool_], *, trees: int, rate: float) -> BoostedTrees:
        """Return a classifier of `truth` from a table (feature, sample)."""
        import lightgbm

        settings = {**_SETTINGS, "learning_rate": rate, "num_threads": thread_count()}
        data = lightgbm.Dataset(table.T.astype(np.float32), truth, params={"feature_pre_filter": False})
        grown = [tree["tree_structure"] for tree in lightgbm.train(settings, data, trees).dump_model()["tree_info"]]
        splits = np.zeros((len(grown), int(str(_SETTINGS["num_leaves"])) - 1, 4), np.uint16)
        leaves = np.zeros((len(grown), _FIRST_LEAF), np.float32)

        def place(tree: int, node: dict[str, Any]) -> int:
            if "split_index" not in node:
                leaves[tree, node.get("leaf_index", 0)] = node["leaf_value"]
                return int(_FIRST_LEAF + node.get("leaf_index", 0))
            children = place(tree, node["left_child"]), place(tree, node["right_child"])
            splits[tree, node["split_index"]] = node["split_feature"], int(node["threshold"]), *children
            return int(node["split_index"])

        for tree, root in enumerate(grown):
            place(tree, root)
        return cls(splits, leaves)

    def log_odds(self, table: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the score of each sample in a table (feature, sample)."""
        if len(table) < self.features:
            raise ValueError(f"these trees read {self.features} features, got {len(table)}")
        out = np.zeros(table.shape[1], np.float32)
        split(
            _score, -(-len(out) // _BLOCK), self.splits, self.leaves, np.ascontiguousarray(table), out, work=table.size
        )
        return out
