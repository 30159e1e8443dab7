"""Rows of the measurement table, and the parts of a label that get rows of their own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.geometry import BoolArray, IntArray

UNITS = {
    "volume": "mL",
    "eroded_volume": "mL",
    "contractile_volume": "mL",
    "fat_fraction": "%",
    "length": "mm",
    "largest_cross_section": "mm2",
    "slice_position": "mm",
    "slice_area": "mm2",
    "slice_fat_fraction": "%",
    "thickness_mean": "mm",
    "thickness_covered_mean": "mm",
    "thickness_max": "mm",
    "plate_area": "mm2",
    "denuded_area": "mm2",
}


@dataclass(frozen=True)
class Measurement:
    """One number, NaN if it is undefined. An empty `side` or `region`, and a `slice` of None, mean the whole label."""

    label: int
    name: str
    measure: str
    value: float
    unit: str
    side: str = ""
    slice: int | None = None
    region: str = ""


@dataclass(frozen=True)
class Part:
    """A label, or its share of one side and one region."""

    label: int
    name: str
    side: str = ""
    region: str = ""

    def rows(self, values: Mapping[str, float], number: int | None = None) -> list[Measurement]:
        """Return a row for each measure, of the whole part or of the slice with that `number`."""
        return [
            Measurement(self.label, self.name, measure, float(value), UNITS[measure], self.side, number, self.region)
            for measure, value in values.items()
        ]

    def divided(
        self, count: int, on_right: BoolArray | None, regions: IntArray | None, region_names: Mapping[int, str]
    ) -> Iterator[tuple["Part", BoolArray]]:
        """Yield this part, then its shares by side and region, each with which of its `count` samples belong to it."""
        sides = {"": np.ones(count, np.bool_)} | ({} if on_right is None else {"left": ~on_right, "right": on_right})
        for side, chosen in sides.items():
            yield replace(self, side=side), chosen
            if regions is not None:
                for value in np.unique(regions[chosen & (regions != 0)]).tolist():
                    name = region_names.get(value) or str(value)
                    yield replace(self, side=side, region=name), chosen & (regions == value)
