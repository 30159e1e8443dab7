"""Plots of how a cohort agrees with its reference labels."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sesamoid.geometry import FloatArray
from sesamoid.report.entries import Score

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label's name is text, dollar signs and all
    "svg.fonttype": "none",  # the browser's fonts cover more scripts than Matplotlib's
    "svg.hashsalt": "sesamoid",  # the same figures give the same file
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_STAGE_COLOURS = ("#c9ced6", "#8fb4dd", "#2f6db5")  # the last stage is always the darkest
_WIDTH_INCHES = 11
_MOST_PANELS = 12  # beyond this many labels, separate plots are too small to read and labels are pooled
_PANELS_ACROSS = 3
_LONGEST_NAME = 32
_LIMITS_OF_AGREEMENT = 1.96  # standard deviations that hold 95% of normal differences (Bland and Altman 1986)


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg_base64: str


def draw_charts(scores: Sequence[Score]) -> list[Chart]:
    """Return box plots of every stage and Bland-Altman plots of the last."""
    final = [score for score in scores if score.method == scores[-1].method]
    with rc_context(_STYLE):
        return [
            Chart("Accuracy by label", "Boxes show the median and quartiles over cases.", _svg(_box_plots(scores))),
            Chart(
                "Agreement of volumes (Bland-Altman)",
                "Result minus reference, against their mean. Lines mark the bias and the 95% limits of agreement.",
                _svg(_bland_altman_plots(final)),
            ),
        ]


def agreement(differences: FloatArray) -> tuple[float, float]:
    """Return the bias, and how far the limits of agreement lie from it (NaN for a single case)."""
    spread = differences.std(ddof=1) if len(differences) > 1 else np.nan
    return float(differences.mean()), float(_LIMITS_OF_AGREEMENT * spread)


def _by_label(scores: Sequence[Score]) -> dict[int, list[Score]]:
    groups = defaultdict(list)
    for score in scores:
        groups[score.label].append(score)
    return dict(sorted(groups.items()))


def _title(score: Score) -> str:
    return "".join(filter(str.isprintable, f"{score.label} {score.name}".strip()))[:_LONGEST_NAME]


def _box_plots(scores: Sequence[Score]) -> Figure:
    groups, methods = _by_label(scores), list(dict.fromkeys(score.method for score in scores))
    figure = Figure((_WIDTH_INCHES, 1.2 + len(groups) * (0.12 + 0.13 * len(methods))), layout="constrained")
    panels: dict[str, Callable[[Score], float]] = {
        "Dice": lambda score: score.dice,
        "Mean surface distance (mm)": lambda score: score.surface_mean_mm,
    }
    height = 0.8 / len(methods)
    for axes, (title, pick) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        keys = []
        for place, (method, colour) in enumerate(zip(methods, _STAGE_COLOURS[-len(methods) :], strict=True)):
            samples = [np.array([pick(one) for one in group if one.method == method]) for group in groups.values()]
            drawn = axes.boxplot(
                [sample[np.isfinite(sample)] for sample in samples],
                positions=np.arange(len(groups)) - 0.4 + (place + 0.5) * height,
                widths=0.8 * height,
                orientation="horizontal",
                manage_ticks=False,
                showcaps=False,
                patch_artist=True,
                boxprops={"facecolor": colour, "linewidth": 0.5},
                medianprops={"color": "black"},
                flierprops={"markersize": 3},
            )
            keys.append(drawn["boxes"][0])
        axes.set(xlabel=title, ylim=(len(groups) - 0.5, -0.5))
        axes.set_yticks(range(len(groups)), [_title(group[0]) for group in groups.values()])
        axes.grid(axis="x", color="#e3e6ea")
    figure.legend(keys, methods, loc="outside upper center", ncols=len(methods), frameon=False)
    return figure


def _bland_altman_plots(scores: Sequence[Score]) -> Figure:
    panels = {_title(group[0]): group for group in _by_label(scores).values()}
    pooled = len(panels) > _MOST_PANELS
    if pooled:
        panels = {"All labels": [score for score in scores if score.volume_ml or score.true_volume_ml]}
    across = min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure = Figure((_WIDTH_INCHES, 2.8 * down), layout="constrained")
    for place, (title, group) in enumerate(panels.items(), start=1):
        found, true = np.array([(score.volume_ml, score.true_volume_ml) for score in group]).T
        means, differences = (found + true) / 2, found - true
        axes = figure.add_subplot(down, across, place)
        _bland_altman(axes, title, means, 100 * differences / means if pooled else differences, "%" if pooled else "mL")
    return figure


def _bland_altman(axes: Axes, title: str, means_ml: FloatArray, differences: FloatArray, unit: str) -> None:
    bias, reach = agreement(differences)
    axes.scatter(means_ml, differences, s=14, color=_STAGE_COLOURS[-1], linewidths=0, rasterized=len(means_ml) > 2000)
    axes.axhline(bias, color="black", linewidth=1)
    summary = f"bias {bias:.3g} {unit}"
    if np.isfinite(reach):
        summary += f", limits {bias - reach:.3g} to {bias + reach:.3g}"
        for limit in (bias - reach, bias + reach):
            axes.axhline(limit, color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel="Mean volume (mL)", ylabel=f"Difference ({unit})")
    axes.locator_params(nbins=5)
    axes.set_title(f"{title}\n{summary}", fontsize="medium")


def _svg(figure: Figure) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return b64encode(picture.getvalue()).decode()
