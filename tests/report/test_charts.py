from base64 import b64decode
from math import nan
from xml.etree import ElementTree

import pytest

from sesamoid.report import Score
from sesamoid.report.charts import draw_charts


def score(label, found, true, method="full", name=""):
    return Score(label, 0.9, 0.9, 0.9, nan, nan, 0, method, name, found, true)


def texts(chart):
    return [node.text for node in ElementTree.fromstring(b64decode(chart.svg_base64)).findall(".//{*}text")]


def test_limits_of_agreement_are_those_of_the_last_stage():
    scores = [one for found in (9, 11, 13) for one in (score(1, 50, 10, "atlas"), score(1, found, 10))]
    boxes, agreement = draw_charts(scores)
    assert {"atlas", "full"} <= set(texts(boxes))
    assert "bias 1 mL, limits -2.92 to 4.92" in texts(agreement)


@pytest.mark.parametrize("name", ["<b>x</b>", r"$\frac$"])
def test_a_name_stays_text(name):
    assert all(f"1 {name}" in texts(chart) for chart in draw_charts([score(1, 1, 1, name=name)]))


def test_many_labels_are_pooled_in_percent():
    agreement = draw_charts([score(label, 3 * label, label) for label in range(1, 20)])[1]
    assert "bias 100 %, limits 100 to 100" in texts(agreement)
