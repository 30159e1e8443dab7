"""What each part of the pipeline earns: Dice on held-out scans with that part switched off in a trained model's plan.

python benchmarks/ablation.py MODEL TEST_DATASET [--tests N] [--only NAME ...]

Dice is the mean over scans of the mean over their labels. The `atlas` rows stop after the match, where the solvers
act by themselves; the others run the whole pipeline.
"""

import argparse
from dataclasses import replace

import numpy as np

import sesamoid
from sesamoid.atlas.example import Example
from sesamoid.atlas.working import WorkingImage
from sesamoid.compute import each
from sesamoid.model.leave_one_out import on_grid_of, true_dice
from sesamoid.refine.islands import without_islands
from sesamoid.registration.settings import GLOCKER_2007


def with_plan(pipeline, **changes):
    return replace(pipeline, plan=replace(pipeline.plan, **changes))


def variants(pipeline, scan):
    """Return, by name, functions that give a variant's label probabilities and their grid. They share what they can."""
    located, matching = pipeline.locate(scan)[0], pipeline.plan.matching
    default = pipeline.finish(scan, located)
    match, refined = default.match, default.refined
    grid = refined.region.scan.grid

    def matched(settings):
        transform = with_plan(pipeline, matching=settings).match(scan, match.placement).transform
        return pipeline.atlas.carried(pipeline.atlas.votes, transform, grid), grid

    def refined_with(**changes):
        again = with_plan(pipeline, **changes).refine(match, located.proposal)
        return again.votes, again.region.scan.grid

    def whole_with(**changes):
        again = with_plan(pipeline, **changes).run(scan)[0].refined
        return again.votes, again.region.scan.grid

    def network_alone():
        """Only labels that share a class, such as left and right, are told apart by the atlas."""
        labels = pipeline.refiner.labels(refined.alone, refined.prior, refined.region)
        nowhere = np.zeros_like(labels.winners)
        return without_islands(labels, pipeline.estimator.usual.pieces, nowhere, grid.spacing_mm), grid

    found = {
        "atlas": lambda: matched(matching),
        "atlas, no Fast-PD": lambda: matched(replace(matching, search_voxels=0)),
        "atlas, no polish": lambda: matched(replace(matching, polish=False)),
        "atlas, the poster's": lambda: matched(GLOCKER_2007),
        "fusion": lambda: (refined.prior, grid),
        "full": lambda: (refined.votes, grid),
        "islands kept": lambda: refined_with(islands=False),
    }
    if pipeline.plan.proposals:
        found |= {
            "network alone": network_alone,
            "no second match": lambda: refined_with(rematch=False),
            "no proposals": lambda: whole_with(proposals=False, rivals=1),
        }
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("dataset")
    parser.add_argument("--tests", type=int, help="test on the first so many")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only these rows")
    options = parser.parse_args()
    model = sesamoid.Model.load(options.model)
    values = (0, *model.values)

    def score(case):
        image = case.read_image()
        example, present = Example.of(image, case.read_labels())
        example = example.relabelled(np.array([values.index(value) if value in values else 0 for value in present]))
        row = {}
        for name, run in variants(model.pipeline, WorkingImage.of(image)).items():
            if name in (options.only or [name]):
                votes, grid = run()
                row[name] = np.nanmean(true_dice(example, on_grid_of(example, votes.winners, grid), len(values)))
        return row

    rows = each(score, sesamoid.read_dataset(options.dataset).cases[: options.tests])
    for name in rows[0]:
        scores = [row[name] for row in rows]
        print(f"{name:<22}{np.mean(scores):.3f}  worst {min(scores):.3f}")


if __name__ == "__main__":
    main()
