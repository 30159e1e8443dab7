"""How long a user waits for each command, per scan and with start-up included, and for DICOM.

python benchmarks/waiting.py MODEL DATASET [--compile] [MEASURE OPTIONS...]

Further options go to `measure`. `--compile` also times a first run, with an empty cache of kernels.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from timing import COMMAND, run

import sesamoid


def write_series(folder, slices=300, size=256):
    folder.mkdir()
    rng, series = np.random.default_rng(0), uid.generate_uid()
    for n in range(slices):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.SOPClassUID, image.SeriesInstanceUID = uid.MRImageStorage, series
        image.ImagePositionPatient, image.ImageOrientationPatient = [0, 0, n], [1, 0, 0, 0, 1, 0]
        image.PixelSpacing = [1, 1]
        image.set_pixel_data(rng.integers(1000, size=(size, size), dtype=np.uint16), "MONOCHROME2", 12)
        image.save_as(folder / f"{n}.dcm", enforce_file_format=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--compile", action="store_true")
    options, measuring = parser.parse_known_args()
    cases = sesamoid.read_dataset(options.dataset).cases
    segment_one = COMMAND, "segment", options.model, *cases[0].scan.paths, "-o"

    def show(work, found, scans=1):
        print(f"{work:<28}{found.seconds / scans:7.2f} s{found.gigabytes:6.2f} GB", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        out, masks = Path(scratch), Path(scratch, "masks")
        if options.compile:
            show("first run", run(*segment_one, out / "cold", env={**os.environ, "NUMBA_CACHE_DIR": scratch}))
        run(*segment_one, out / "warm")
        show("--help", run(COMMAND, "--help"))
        show("segment, one scan", run(*segment_one, out / "one"))
        for words in (
            ("segment", options.model, options.dataset, "-o", masks),
            ("check", options.dataset),
            ("evaluate", masks, options.dataset, "-o", out / "scores.csv"),
            ("measure", masks, "-o", out / "table.csv", *measuring),
            ("report", masks),
        ):
            show(f"{words[0]}, a scan of {len(cases)}", run(COMMAND, *words), len(cases))
        write_series(out / "dicom")
        start = time.perf_counter()
        sesamoid.read_image(out / "dicom")
        print(f"{'read_image, 300 slices':<28}{time.perf_counter() - start:7.2f} s")


if __name__ == "__main__":
    main()
