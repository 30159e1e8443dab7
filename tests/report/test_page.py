import re
import time
from functools import partial

import numpy as np
import pytest

from sesamoid.geometry import Grid, Image, LabelMap, Landmarks
from sesamoid.io import label_colour
from sesamoid.report import Entry, Scene, Score, write_report

MARKUP = "</script><b>x</b>"
GRID = Grid((24, 24, 24), np.eye(4))
RADII = np.linalg.norm(GRID.points_mm() - GRID.centre_mm, axis=-1)
BALL = Scene(
    Image(100 - RADII, GRID),
    LabelMap(RADII < 8, GRID, {1: MARKUP}),
    LabelMap(RADII < 6, GRID),
    Landmarks(("middle",), GRID.centre_mm[None] - 0.5, np.array([False])),
)


def entry(case, status="ok", confidence=0.9, scene=lambda: BALL, dice=None):
    scores = (Score(1, dice, 1, 1, 0.5, 1, 0, "full", MARKUP, 2, 1),) if dice else ()
    return Entry(case, status, confidence, MARKUP, "0123abcd", scene, scores)


def settle(browser):
    deadline = time.monotonic() + 60
    while find(browser, "#viewer").get_attribute("aria-busy") == "true":
        assert time.monotonic() < deadline, browser.get_log("browser")
        time.sleep(0.02)


def find(browser, selector):
    return browser.find_element("css selector", selector)


def cases(browser):
    return browser.execute_script("return [...body.rows].filter(r => !r.hidden).map(r => r.cells[0].textContent)")


def pixels_of(browser, colour):
    """Return how many pixels of the axial view have exactly this colour."""
    script = """const d = document.querySelector('canvas').getContext('2d').getImageData(0, 0, 640, 640).data;
        return d.filter((_, i) => i % 4 == 0 && arguments[0].every((part, j) => part == d[i + j])).length"""
    return browser.execute_script(script, colour)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    entries = [
        entry("case10", confidence=0.8, dice=0.7),
        entry("case9", confidence=0.95, dice=0.6),
        entry("corrected", confidence=None),
        entry(MARKUP, "review", 0.85, dice=0.9),
        entry("lost", "failed", None, partial(Scene, note="No scan.")),
    ]
    write_report(entries, path := tmp_path_factory.mktemp("page") / "report.html")
    return path


@pytest.fixture
def page(browser, path):
    browser.get(path.as_uri())
    settle(browser)
    yield browser
    assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []


def test_the_page_needs_no_other_file_and_escapes_all_text(path):
    text = path.read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(.{5})', text)) == {"data:"}
    assert "http" not in text.replace("http-equiv", "")
    assert "<b>" not in text


def test_the_least_trusted_come_first_and_columns_sort_and_filter(page):
    assert cases(page) == ["lost", MARKUP, "case10", "case9", "corrected"]
    assert not find(page, "#planes").is_displayed()
    find(page, "th:nth-child(4) button").click()
    assert cases(page)[:3] == ["case9", "case10", MARKUP]
    for _ in range(2):
        find(page, "th:nth-child(1) button").click()
    assert cases(page) == ["lost", "corrected", "case10", "case9", MARKUP]
    find(page, "#filter").send_keys("REVIEW")
    assert cases(page) == [MARKUP]


def test_a_case_is_drawn_and_follows_its_controls(page):
    find(page, "body").send_keys("\ue015")  # the down arrow
    settle(page)
    assert find(page, "#case").text == MARKUP
    assert find(page, "#legend").text == f"1 {MARKUP}"
    outline, landmark = [round(255 * part) for part in label_colour(1)], [255, 225, 77]
    widest = pixels_of(page, outline)
    assert pixels_of(page, landmark) > 0
    find(page, "#planes input").send_keys("\ue011")  # Home
    assert 0 < pixels_of(page, outline) < widest / 2
    assert pixels_of(page, landmark) == 0
    find(page, "#show-labels").click()
    assert pixels_of(page, outline) == 0
    assert page.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True, True]


def test_a_thousand_cases_open_and_the_last_can_be_seen(browser, tmp_path):
    write_report([entry(f"case{n}", confidence=n / 1000) for n in range(1000)], tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    find(browser, "tbody tr:last-child").click()
    settle(browser)
    assert find(browser, "#case").text == "case999"
    assert pixels_of(browser, [255, 225, 77]) > 0
