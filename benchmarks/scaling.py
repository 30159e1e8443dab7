"""How time and memory grow: with threads, the field of view, the training scans and the labels. All is simulated.

python benchmarks/scaling.py [threads] [field] [scans] [labels] [--huge CALF_MODEL]

`--huge` segments a calf of 512 x 512 x 700 voxels and two channels.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import COMMAND, run

import sesamoid
from sesamoid import Image, LabelMap
from sesamoid.compute import each
from sesamoid.geometry.filters import resize

FEW = 3
TRAIN = COMMAND, "train", "--effort", "0.3"


def write(folder, cases):
    for n, (image, labels) in enumerate(cases):
        sesamoid.write_image(image, folder / "images" / f"{n}.nii")
        if labels:
            sesamoid.write_labels(labels, folder / "labels" / f"{n}.nii.gz")
    return folder


def knees(seeds):
    return [(knee.image, knee.labels) for knee in each(sesamoid.phantoms.knee, seeds)]


def widened(image):
    """Return the scan amid ten times its volume of tissue-like noise."""
    shape = tuple(round(size * 10 ** (1 / 3)) for size in image.grid.shape)
    blobs = np.random.default_rng(0).choice(image.data.ravel(), (1, *(size // 4 for size in shape)))
    data = resize(blobs, shape)[0]
    data[tuple(slice(size // 2, size // 2 + size) for size in image.grid.shape)] = image.data
    return Image(data, sesamoid.Grid(shape, image.grid.affine))


def parcelled(labels):
    """Return the labels with each cut into ten strips."""
    voxels, data = np.nonzero(labels.data), np.zeros(labels.grid.shape, np.uint8)
    across = voxels[int(np.argmax(np.std(voxels, axis=1)))]
    data[voxels] = 10 * labels.data[voxels] + np.digitize(across, np.quantile(across, np.arange(1, 10) / 10))
    return LabelMap(data, labels.grid)


def show(work, usual, other):
    print(
        f"{work:<32}{usual.seconds:7.1f} s{usual.gigabytes:6.2f} GB  ->{other.seconds:7.1f} s{other.gigabytes:6.2f} GB"
        f"  ({other.seconds / usual.seconds:.2f} times as long)",
        flush=True,
    )


def huge(model, out):
    calf, shape = sesamoid.phantoms.calf(100).image, (512, 512, 700)
    for n, channel in enumerate(calf.channels):
        fine = Image(resize(channel[None], shape)[0], calf.grid.with_shape(shape))
        sesamoid.write_image(fine, out / "huge" / f"calf_{n:04}.nii")
    found = run(COMMAND, "segment", model, out / "huge", "-o", out / "huge masks")
    print(f"{'segment, 512 x 512 x 700':<32}{found.seconds:7.1f} s{found.gigabytes:6.2f} GB")


def growth(parts, out):
    train, test = knees(range(FEW)), knees(range(100, 112))
    few, scans, model = write(out / "few", train), write(out / "test", test), out / "few.sesamoid"
    trained = run(*TRAIN, few, "-o", model)
    segmented = run(COMMAND, "segment", model, scans, "-o", out / "masks")

    def retrained(work, cases):
        show(f"train, {work}", trained, run(*TRAIN, write(out / work, cases), "-o", out / f"{work}.sesamoid"))
        again = run(COMMAND, "segment", out / f"{work}.sesamoid", scans, "-o", out / f"{work} masks")
        show(f"segment, {work}", segmented, again)

    if "threads" in parts:
        show("train, one thread", trained, run(*TRAIN, few, "-o", out / "alone.sesamoid", "--threads", 1))
        show("segment, one thread", segmented, run(COMMAND, "segment", model, scans, "-o", out / "1", "--threads", 1))
    if "field" in parts:
        wide = write(out / "wide", [(widened(image), None) for image, _ in test])
        show("segment, ten times the field", segmented, run(COMMAND, "segment", model, wide, "-o", out / "wide masks"))
    if "scans" in parts:
        retrained("ten times the scans", train + knees(range(FEW, 10 * FEW)))
    if "labels" in parts:
        retrained("ten times the labels", [(image, parcelled(labels)) for image, labels in train])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--huge", metavar="CALF_MODEL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.huge:
            huge(options.huge, Path(scratch))
        else:
            growth(options.parts or ("threads", "field", "scans", "labels"), Path(scratch))


if __name__ == "__main__":
    main()
