"""Register and segment beside the peers, in one run: Dice, seconds, peak memory and the ratio of times.

python benchmarks/compare.py --peers PYTHON [--data COHORT] [--pairs N] [--scans N] [--tools ants ...] [--model FILE]

COHORT holds `train/` and `test/` data sets of one-channel NIfTI scans; without it, simulated knees are used. PYTHON is
that of an environment with `benchmarks/peers.txt` installed. "In process" is the median over the pairs, reading and
writing included; "command" is a whole process, start-up included, over the number of scans it did.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import COMMAND, run

import sesamoid
from sesamoid.measure import dice

PEER = Path(__file__).with_name("peer.py")


def simulate(folder):
    for seed in range(8):
        knee, part = sesamoid.phantoms.knee(seed, coarsen=2), folder / ("train" if seed < 5 else "test")
        sesamoid.write_image(knee.image, part / "images" / f"knee{seed}.nii.gz")
        sesamoid.write_labels(knee.labels, part / "labels" / f"knee{seed}.nii.gz")
    return folder


def pairs_in(folder):
    return [(folder / "images" / labels.name, labels) for labels in sorted((folder / "labels").glob("*.nii*"))]


def show(work, tool, masks, truths, values, seconds, gigabytes, ours):
    found = [dice(*map(sesamoid.read_labels, files), values=values) for files in zip(masks, truths, strict=True)]
    mean = np.mean([np.nanmean(list(scores.values())) for scores in found])
    print(f"{work:<22}{tool:<13}{mean:6.3f}{seconds:9.2f}{gigabytes:7.2f}{seconds / ours:8.1f}", flush=True)


def peer(python, tool, out, fixed, moving):
    scans, labels = zip(*moving, strict=True)
    output, seconds, gigabytes = run(
        python, PEER, tool, out, "--fixed", *fixed, "--moving", *scans, "--labels", *labels
    )
    return [out / f"{n}.nii.gz" for n in range(len(fixed))], float(output.split()[-1]), seconds / len(fixed), gigabytes


def register(options, train, test, values, out):
    moving = [train[n % len(train)] for n in range(options.pairs)]
    fixed, truths = zip(*(test[n % len(test)] for n in range(options.pairs)), strict=True)
    words = COMMAND, "register", fixed[0], moving[0][0], "--labels", moving[0][1], "-o"
    run(*words, out / "compile")
    _, command, gigabytes = run(*words, out / "pair")
    show("register, command", "sesamoid", [out / "pair/labels.nii.gz"], truths[:1], values, command, gigabytes, command)
    ours = None
    for tool in ("sesamoid", *options.tools):
        masks, seconds, whole, gigabytes = peer(
            sys.executable if tool == "sesamoid" else options.peers, tool, out, fixed, moving
        )
        ours = ours or seconds
        show("register, in process", tool, masks, truths, values, seconds, gigabytes, ours)
        if options.pairs == 1 and tool != "sesamoid":
            show("register, command", tool, masks, truths, values, whole, gigabytes, command)


def segment(options, train, test, values, out):
    model = options.model or out / "model.sesamoid"
    if not model.exists():
        run(COMMAND, "train", options.data / "train", "-o", model)
    run(COMMAND, "segment", model, test[0][0], "-o", out / "first")
    _, seconds, gigabytes = run(COMMAND, "segment", model, options.data / "test/images", "-o", out / "masks")
    fixed, truths = zip(*test[: options.scans], strict=True)
    ours = seconds / len(test)
    show(
        "segment, command",
        "sesamoid",
        [out / "masks" / path.name for path in truths],
        truths,
        values,
        ours,
        gigabytes,
        ours,
    )
    masks, _, seconds, gigabytes = peer(options.peers, "ants-fusion", out, fixed, train)
    show("segment, command", "ants-fusion", masks, truths, values, seconds, gigabytes, ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", type=Path, help="a model already trained on the data")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--scans", type=int, default=2, help="how many to segment by label fusion; 0 skips it")
    parser.add_argument("--tools", nargs="*", default=["ants", "greedy", "convexadam", "elastix"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.data = options.data or simulate(Path(scratch, "simulated"))
        train, test = pairs_in(options.data / "train"), pairs_in(options.data / "test")
        values = sorted(set.intersection(*(set(sesamoid.read_labels(path).values.tolist()) for _, path in train)))
        print(f"{'Work':<22}{'Tool':<13}{'Dice':>6}{'Seconds':>9}{'GB':>7}{'Ratio':>8}")
        register(options, train, test, values, Path(scratch))
        if options.scans:
            segment(options, train, test, values, Path(scratch))


if __name__ == "__main__":
    main()
