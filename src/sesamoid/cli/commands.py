"""The commands and their options."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import sesamoid
from sesamoid import cohort
from sesamoid.cli.console import say, tell_outcomes, tell_remarks, working

app = typer.Typer(
    help="Learn to segment an anatomy in 3D scans from a few labelled ones, and measure it.",
    epilog="New here? Try: sesamoid demo -o demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

ModelFile = Annotated[Path, Argument(help="A file that `train` wrote.")]
DatasetPath = Annotated[Path, Argument(help="A folder with images/ beside labels/, or a CSV that lists them.")]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
OutputModel = Annotated[Path, Option("--output", "-o", metavar="FILE.sesamoid", help="The model to write.")]
OutputTable = Annotated[Path, Option("--output", "-o", metavar="FILE.csv", help="The table to write.")]
Threads = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="Use N threads.  [default: every core]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Ignore = Annotated[int | None, Option(min=1, metavar="VALUE", help="The label of voxels that nobody labelled.")]
Features = Annotated[
    Literal["context", "gabor"], Option(help="What the landmark detector sees; gabor is Wang et al.'s set alone.")
]
Triplets = Annotated[str, Option(metavar="N|all", help="How many triplets of landmarks make the shape prior.")]
Effort = Annotated[
    float, Option(min=0.01, max=100, metavar="X", help="Train the network X times as long; 0.2 is a quick trial.")
]


def _triplets(text: str) -> int | Literal["all"]:
    if text == "all":
        return "all"
    if not text.isdecimal() or not int(text):
        raise typer.BadParameter(f"expected a positive number or all, got {text!r}.", param_hint="--triplets")
    return int(text)


def _finish(succeeded: bool) -> None:
    raise typer.Exit(0 if succeeded else 1)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"sesamoid {version('sesamoid')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Take the options that come before a command."""


@app.command()
def demo(
    output: OutputFolder,
    anatomy: Annotated[Literal["knee", "calf"], Argument(help="What to simulate.")] = "knee",
    threads: Threads = None,
) -> None:
    """Simulate a study, then train, segment, measure and report."""
    with working(threads) as progress:
        done = cohort.run_demo(anatomy, output, progress=progress)
    succeeded = tell_outcomes(done.outcomes)
    say(f"Mean Dice {done.dice:.3f} on simulated scans. The measurements are in {output / 'measures.csv'}.")
    say(f"Open {done.report} in a browser.")
    _finish(succeeded)


@app.command()
def check(
    path: Annotated[Path, Argument(help="A scan, a folder of scans or a data set.")],
    ignore: Ignore = None,
    threads: Threads = None,
) -> None:
    """Show what is in a scan or data set, and every problem with it."""
    with working(threads) as progress:
        found = sesamoid.io.check(path, ignore=ignore, progress=progress)
    for line in (*found.summary, *(f"{finding.severity}: {finding}" for finding in found.findings)):
        say(line)
    if not found.findings:
        say("No problems found.")
    _finish(not found.errors)


@app.command()
def train(
    dataset: DatasetPath,
    output: OutputModel,
    ignore: Ignore = None,
    features: Features = "context",
    triplets: Triplets = "300",
    effort: Effort = 1.0,
    threads: Threads = None,
) -> None:
    """Learn a model from labelled scans."""
    count = _triplets(triplets)
    with working(threads) as progress:
        cases = sesamoid.read_dataset(dataset, ignore=ignore)
        model = cohort.train(cases, output, features=features, triplets=count, effort=effort, progress=progress)
    say(f"Wrote {output}: model {model.identity}, {len(model.values)} label(s) from {len(cases)} scan(s).")


@app.command()
def segment(
    model: ModelFile,
    scans: Annotated[list[Path], Argument(help="Scans, or folders of them.")],
    output: OutputFolder,
    method: Annotated[Literal["full", "atlas", "landmarks"], Option(help="The stage to stop after.")] = "full",
    format: Annotated[
        Literal["nifti", "slicer", "dicom-seg"], Option(help="Write masks as .nii.gz, .seg.nrrd or .dcm.")
    ] = "nifti",
    landmarks: Annotated[bool, Option("--landmarks", help="Also write landmarks/CASE.mrk.json.")] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Also write probabilities/CASE.nii.gz.")] = False,
    meshes: Annotated[bool, Option("--meshes", help="Also write each label's surface under meshes/.")] = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Segment scans. Run it again to resume.

    Writes DIR/CASE.nii.gz and DIR/cases.csv. A mask that you have corrected is never replaced.
    """
    asked = {"landmarks": landmarks, "probabilities": probabilities, "meshes": meshes}
    extras = [name for name, wanted in asked.items() if wanted]
    with working(threads) as progress:
        loaded = sesamoid.Model.load(model)
        outcomes = cohort.segment(
            loaded, scans, output, method=method, format=format, extras=extras, scheduler=scheduler, progress=progress
        )
    succeeded = tell_outcomes(outcomes)
    say(f"Wrote {output / 'cases.csv'}. To review the masks, run: sesamoid report {shlex.quote(str(output))}")
    _finish(succeeded)


@app.command()
def validate(
    dataset: DatasetPath,
    output: OutputFolder,
    folds: Annotated[int, Option(min=2, metavar="K", help="How many folds to deal the subjects into.")] = 5,
    leave_one_out: Annotated[bool, Option("--leave-one-out", help="Give each subject its own fold.")] = False,
    ignore: Ignore = None,
    features: Features = "context",
    triplets: Triplets = "300",
    effort: Effort = 1.0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Cross-validate by subject, scoring each label and stage."""
    count = _triplets(triplets)
    with working(threads) as progress:
        done = cohort.validate(
            sesamoid.read_dataset(dataset, ignore=ignore),
            output,
            folds=None if leave_one_out else folds,
            features=features,
            triplets=count,
            effort=effort,
            scheduler=scheduler,
            progress=progress,
        )
    succeeded = tell_outcomes(done.outcomes)
    say(f"{'Stage':<10} {'Dice':>6} {'Surface distance':>17}")
    for stage in done.stages:
        say(f"{stage.method:<10} {stage.dice:6.3f} {_millimetres(stage.surface_mean_mm):>17}")
    say(f"Mean landmark error: {_millimetres(done.landmark_error_mm)}")
    say(f"Wrote {output / 'scores.csv'}. Open {done.report} in a browser.")
    _finish(succeeded)


def _millimetres(value: float) -> str:
    return f"{value:.2f} mm" if value == value else "unknown"


@app.command()
def evaluate(
    predicted: Annotated[Path, Argument(help="A label map, or a folder of them.")],
    truth: Annotated[Path, Argument(help="The reference labels, named alike.")],
    output: OutputTable,
    ignore: Ignore = None,
    threads: Threads = None,
) -> None:
    """Score label maps against reference labels."""
    with working(threads) as progress:
        done = cohort.evaluate(predicted, truth, output, ignore=ignore, progress=progress)
    complete = tell_remarks(done.remarks)
    say(f"Wrote {output}: mean Dice {done.dice:.3f} over {done.remarks.cases} case(s).")
    _finish(complete)


@app.command()
def register(
    fixed: Annotated[Path, Argument(help="The scan that stays.")],
    moving: Annotated[Path, Argument(help="The scan that is deformed onto it.")],
    output: OutputFolder,
    labels: Annotated[Path | None, Option(metavar="FILE", help="The moving scan's labels, to carry along.")] = None,
    threads: Threads = None,
) -> None:
    """Deform one scan onto another."""
    with working(threads) as progress:
        files = cohort.register(fixed, moving, output, labels=labels, progress=progress)
    say(f"Wrote {', '.join(map(str, files))}.")


@app.command()
def measure(
    labels: Annotated[Path, Argument(help="A label map, or a folder of them.")],
    output: OutputTable,
    water: Annotated[str | None, Option(metavar="PATH[:CHANNEL]", help="The Dixon water image, or a folder.")] = None,
    fat: Annotated[str | None, Option(metavar="PATH[:CHANNEL]", help="The Dixon fat image, or a folder.")] = None,
    erode: Annotated[float, Option(min=0, metavar="MM", help="Leave this much edge out of the fat fraction.")] = 0,
    per_slice: Annotated[bool, Option("--per-slice", help="Add each slice's area and fat fraction.")] = False,
    thickness: Annotated[
        list[str] | None, Option(metavar="CARTILAGE[:BONE]", help="Measure a cartilage, by value or name. Repeatable.")
    ] = None,
    maps: Annotated[Path | None, Option(metavar="DIR", help="Write thickness images and meshes here.")] = None,
    regions: Annotated[Path | None, Option(metavar="PATH", help="Regions to use in place of the model's.")] = None,
    threads: Threads = None,
) -> None:
    """Measure volume, fat fraction and cartilage thickness."""
    with working(threads) as progress:
        remarks = cohort.measure(
            labels,
            output,
            water=water,
            fat=fat,
            erode_mm=erode,
            per_slice=per_slice,
            thickness=thickness or (),
            maps=maps,
            regions=regions,
            progress=progress,
        )
    complete = tell_remarks(remarks)
    say(f"Wrote {output}: {remarks.cases} case(s).")
    _finish(complete)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="The output folder of `segment` or `validate`.")],
    truth: Annotated[Path | None, Option(metavar="LABELS", help="Reference labels to draw and score against.")] = None,
    threads: Threads = None,
) -> None:
    """Write DIR/report.html, a page on which to review the cases."""
    with working(threads) as progress:
        page = cohort.report(folder, truth=truth, progress=progress)
    say(f"Open {page} in a browser.")


@app.command()
def atlas(model: ModelFile, output: OutputFolder) -> None:
    """Export a model's atlas, to draw regions on."""
    with working():
        files = cohort.export_atlas(sesamoid.Model.load(model), output)
    say(f"Wrote {', '.join(map(str, files))}.")


@app.command()
def regions(
    model: ModelFile,
    drawn: Annotated[Path, Argument(help="A label map drawn on the exported atlas.")],
    output: OutputModel,
) -> None:
    """Attach regions to a model, which carries them to every scan."""
    with working():
        extended = cohort.attach_regions(sesamoid.Model.load(model), drawn, output)
    say(f"Wrote {output}: model {extended.identity}.")
