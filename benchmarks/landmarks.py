"""Mean landmark error on 25 simulated calves, cross-validated, beside an active shape model.

python benchmarks/landmarks.py [--folds 25] [--first N] [--coarsen X]

25 folds leave one out, as Wang et al. 2010 do. `--first` stops after so many folds.
"""

import argparse
import time

import numpy as np
import shape_model

import sesamoid
from sesamoid.compute import each
from sesamoid.io import Dataset


def fold(train, test):
    """Yield, for each test calf, each method's error in millimetres and its seconds."""
    cases = Dataset.of((calf.image, calf.labels, calf.landmarks) for calf in train)
    model = sesamoid.Model.train(cases, effort=0.5)  # the detectors in full; the network plays no part here
    baseline = shape_model.fit([calf.image for calf in train], [calf.landmarks.points_mm for calf in train])
    methods = {
        "active shape model": baseline.search,
        "landmarks": lambda image: model.segment(image, method="landmarks").landmarks.points_mm,
        "atlas": lambda image: model.segment(image, method="atlas").landmarks.points_mm,
    }
    for calf in test:
        for name, find in methods.items():
            start = time.perf_counter()
            error = np.linalg.norm(find(calf.image) - calf.landmarks.points_mm, axis=1).mean()
            yield name, error, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folds", type=int, default=25)
    parser.add_argument("--first", type=int)
    parser.add_argument("--coarsen", type=float, default=1)
    options = parser.parse_args()
    calves, found = each(lambda seed: sesamoid.phantoms.calf(seed, coarsen=options.coarsen), range(25)), {}
    for number in range(options.folds)[: options.first]:
        train = [calf for n, calf in enumerate(calves) if n % options.folds != number]
        for name, *figures in fold(train, calves[number :: options.folds]):
            found.setdefault(name, []).append(figures)
    for name, figures in found.items():
        print("{:<20}{:6.2f} mm {:6.2f} s".format(name, *np.mean(figures, axis=0)))


if __name__ == "__main__":
    main()
