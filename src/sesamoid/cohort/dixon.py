"""Finding each case's water and fat images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sesamoid.errors import InputError
from sesamoid.geometry import Image
from sesamoid.io import Scan, find_scans, read_image
from sesamoid.io.files import AnyPath, name_key
from sesamoid.io.images import same_voxels


@dataclass(frozen=True)
class Source:
    """Where the images of one `role`, water or fat, are: a scan or a folder of them, and which channel if several."""

    role: str
    path: Path
    channel: int | None
    scans: Mapping[str, Scan]

    @classmethod
    def parse(cls, given: AnyPath, role: str) -> "Source":
        """Read PATH or PATH:CHANNEL. In a folder, a case's scan is called CASE, CASE_0001 or after its role."""
        path, channel = Path(given), None
        if not path.exists() and (match := re.fullmatch(r"(.+):(\d{1,4})", str(given))):
            path, channel = Path(match[1]), int(match[2])
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        scans = {name_key(scan.name): scan for scan in find_scans(path)}
        marks = r"\d{4}|" * (channel is None) + f"{role}|{role[0]}"
        marked: dict[str, list[Scan]] = {}
        for key, scan in scans.items():
            marked.setdefault(re.sub(rf"[-_. ]({marks})\Z", "", key), []).append(scan)
        return cls(role, path, channel, {**scans, **{key: own[-1] for key, own in marked.items() if len(own) == 1}})

    def locate(self, case: str, *, alone: bool) -> tuple[Path, int | None]:
        """Return a case's file, and which of its channels. A case that is `alone` takes a lone scan of any name."""
        scan = self.scans.get(name_key(case))
        if scan is None and alone and {one.paths for one in self.scans.values()} == {(self.path,)}:
            return self.path, self.channel
        if scan is None:
            raise InputError(f"{self.path}: has no {self.role} image for {case}. Name it {case}.nii.gz.")
        if len(scan.paths) == 1:
            return scan.paths[0], self.channel
        return scan.paths[self._chosen(self.channel, len(scan.paths), case)], None

    def read(self, path: Path, channel: int | None) -> Image:
        image = read_image(path)
        data = image.channels[self._chosen(channel, len(image.channels), path)]
        if not data.any():
            raise InputError(f"{path}: is blank: every voxel of the {self.role} image is 0. Export it again.")
        return Image(data, image.grid)

    def _chosen(self, channel: int | None, count: int, name: object) -> int:
        if channel is None and count == 1:
            return 0
        if channel is None or channel >= count:
            choice = f"--{self.role} {self.path}:CHANNEL, counting from 0"
            raise InputError(f"{name}: has {count} channel(s). Say which is {self.role} with {choice}.")
        return channel


def read_pair(water: Source, fat: Source, case: str, *, alone: bool) -> tuple[Image, Image]:
    """Return a case's water and fat images, on one grid."""
    (first, one), (second, other) = (source.locate(case, alone=alone) for source in (water, fat))
    water_image, fat_image = water.read(first, one), fat.read(second, other)
    if (first.resolve(), one or 0) == (second.resolve(), other or 0):
        raise InputError(f"{first}: is given as both water and fat. Give each its own file or channel.")
    if not same_voxels(water_image.grid, fat_image.grid):
        grids = f"has {fat_image.grid}, but the water image has {water_image.grid}"
        raise InputError(f"{second}: {grids}. Give the two images of one Dixon scan.")
    return water_image, Image(fat_image.data, water_image.grid)
