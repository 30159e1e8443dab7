"""Putting the page together, a few cases at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf, isfinite
from pathlib import Path
from statistics import fmean
from typing import Any

from sesamoid.compute import Progress, each, no_progress
from sesamoid.io import atomic
from sesamoid.report.entries import Entry
from sesamoid.report.slices import Detail, pack

_STATUSES = ("failed", "review", "ok")
# Reviewers start at the top. Keeping the rest small lets a browser open a thousand cases.
_CLOSELY_SHOWN = 50
_CLOSE, _BRIEF = Detail(slices=15, pixels=256), Detail(slices=5, pixels=112)
_CASES_AT_ONCE = 64


def write_report(entries: Iterable[Entry], path: str | Path, *, progress: Progress = no_progress) -> None:
    """Write one HTML file that needs no other file and no network, with the least trusted cases first."""
    import jinja2

    entries = sorted(entries, key=_trust)
    scores = [score for entry in entries for score in entry.scores]
    charts = []
    if scores:
        from sesamoid.report.charts import draw_charts

        charts = draw_charts(scores)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("sesamoid.report"), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").generate(
        rows=[(entry, _mean_dice(entry)) for entry in entries],
        counts=Counter(entry.status for entry in entries),
        models=sorted({entry.model for entry in entries} - {""}),
        charts=charts,
        views=_views(entries, progress),
    )
    with atomic(Path(path)) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _trust(entry: Entry) -> tuple[int, float, str]:
    return _STATUSES.index(entry.status), inf if entry.confidence is None else entry.confidence, entry.case


def _mean_dice(entry: Entry) -> float | None:
    final = [score.dice for score in entry.scores if score.method == entry.scores[-1].method and isfinite(score.dice)]
    return fmean(final) if final else None


def _views(entries: Sequence[Entry], progress: Progress) -> Iterator[dict[str, Any]]:
    def view(rank: int) -> dict[str, Any]:
        return pack(entries[rank].scene(), _CLOSE if rank < _CLOSELY_SHOWN else _BRIEF)

    for start in range(0, len(entries), _CASES_AT_ONCE):
        progress("Drawing cases", start, len(entries))
        yield from each(view, range(len(entries))[start : start + _CASES_AT_ONCE])
    progress("Drawing cases", len(entries), len(entries))
