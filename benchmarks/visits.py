"""Change between simulated visits, with each segmented alone and with both together.

    python benchmarks/visits.py knee [--model FILE] [--subjects 8] [--coarsen 2] [--effort 0.1]

Scatter is the root mean square change in volume between two scans of unchanged anatomy. Change is the mean where the
cartilage has thinned by 20%, or the calf has lost 10% of its cross-section and gained 5 points of fat.
"""

import argparse
import time

import numpy as np

import sesamoid
from sesamoid import phantoms
from sesamoid.visits import Subject

# The phantom, how many to train on, how coarse they are, and the known change.
STUDIES = {
    "knee": (phantoms.knee, 4, 2, {"thinning": 0.2}),
    "calf": (phantoms.calf, 3, 3, {"atrophy": 0.1, "fat_gain": 0.05}),
}
FIRST_TEST_SEED = 200


def change_percent(first, later, values):
    return [100 * (np.sum(later.data == value) / np.sum(first.data == value) - 1) for value in values]


def together(model, first, later):
    subject = Subject(model)
    subject.add("first", first)
    subject.add("later", later)
    return subject.segment("first").found.labels, subject.segment("later").found.labels


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("anatomy", choices=STUDIES)
    parser.add_argument("--model")
    parser.add_argument("--subjects", type=int, default=8)
    parser.add_argument("--coarsen", type=float)
    parser.add_argument("--effort", type=float, default=0.1)
    options = parser.parse_args()
    make, training, coarsen, change = STUDIES[options.anatomy]
    coarsen = options.coarsen or coarsen
    if options.model:
        model = sesamoid.Model.load(options.model)
    else:
        examples = [make(seed, coarsen=coarsen) for seed in range(training)]
        dataset = sesamoid.io.Dataset.of([(one.image, one.labels) for one in examples])
        model = sesamoid.Model.train(dataset, effort=options.effort)

    changes, seconds = {"truth": [], "alone": [], "together": []}, {"alone": [], "together": []}
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + options.subjects):
        first = make(seed, coarsen=coarsen)
        first_alone = model.segment(first.image).labels
        for later in make(seed, coarsen=coarsen, visit=1), make(seed, coarsen=coarsen, visit=2, **change):
            changes["truth"].append(change_percent(first.labels, later.labels, model.values))
            start = time.process_time()
            changes["alone"].append(change_percent(first_alone, model.segment(later.image).labels, model.values))
            middle = time.process_time()
            changes["together"].append(change_percent(*together(model, first.image, later.image), model.values))
            seconds["alone"].append(middle - start)
            seconds["together"].append((time.process_time() - middle) / 2)

    print("Labels:", ", ".join(model.names.get(value, str(value)) for value in model.values))
    for way, rows in changes.items():
        scatter, mean = np.sqrt(np.mean(np.square(rows[::2]), axis=0)), np.mean(rows[1::2], axis=0)
        print(f"{way:9} scatter % {np.round(scatter, 2)}  change % {np.round(mean, 1)}")
    print("CPU seconds a scan:", {way: round(float(np.median(times)), 2) for way, times in seconds.items()})


if __name__ == "__main__":
    main()
