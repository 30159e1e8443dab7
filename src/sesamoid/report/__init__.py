"""One self-contained HTML page on which to review a cohort."""

from sesamoid.report.entries import Entry, Scene, Score
from sesamoid.report.page import write_report

__all__ = ["Entry", "Scene", "Score", "write_report"]
