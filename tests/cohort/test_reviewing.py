import json
import re
import shutil

import pytest

from sesamoid import cohort
from sesamoid.errors import InputError


def views(page):
    return [json.loads(text) for text in re.findall(r'id="view-\d+">(.*?)</script>', page.read_text(encoding="utf-8"))]


def test_failed_cases_lead_and_corrections_are_drawn(threshold, scans, tmp_path):
    (scans / "c.nii.gz").write_bytes(b"half")
    cohort.segment(threshold(), scans, tmp_path / "out")
    failed, a, b = views(cohort.report(tmp_path / "out"))
    assert failed["planes"] == []
    assert [len(view["planes"][2]["slices"]) for view in (a, b)] == [4, 5]
    shutil.copy(tmp_path / "out" / "b.nii.gz", tmp_path / "out" / "a.nii.gz")
    assert [len(view["planes"][2]["slices"]) for view in views(cohort.report(tmp_path / "out"))[1:]] == [5, 5]


def test_scans_are_found_after_a_move_and_never_mistaken(threshold, scans, tmp_path, write_scan):
    cohort.segment(threshold(), scans, tmp_path / "out")
    (tmp_path / "moved").mkdir()
    for name in ("scans", "out"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    write_scan(tmp_path / "moved" / "scans" / "b.nii.gz", 7)
    (tmp_path / "moved" / "scans" / "c.nii.gz").unlink()
    page = cohort.report(tmp_path / "moved" / "out")
    shown = [("image" in view["planes"][0], "labels" in view["planes"][0], bool(view["note"])) for view in views(page)]
    assert shown == [(True, True, False), (False, True, True), (False, True, True)]
    assert str(tmp_path) not in page.read_text(encoding="utf-8")


def test_a_folder_without_results_is_refused(scans):
    with pytest.raises(InputError, match="holds no results"):
        cohort.report(scans)
