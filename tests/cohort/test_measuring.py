import shutil

import nibabel
import numpy as np
import pytest

from sesamoid import cohort
from sesamoid.errors import InputError, OutputError
from sesamoid.geometry import Grid, Image, LabelMap
from sesamoid.io import read_labels, write_image, write_labels


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table.csv"


@pytest.fixture
def results(threshold, scans, tmp_path):
    cohort.segment(threshold(regions=True, status="review"), scans, tmp_path / "out")
    return tmp_path / "out"


def values(table, measure, **cells):
    wanted = {"measure": measure, "part": "whole", "label": "3", **cells}.items()
    return {row["case"]: float(row["value"]) for row in table if wanted <= row.items()}


def test_our_results_come_with_names_status_model_and_regions(results, table, rows):
    assert cohort.measure(results, table, per_slice=True).cases == 3
    found = rows(table)
    assert list(found[0])[:11] == "case label name measure value unit side region slice status model".split()  # noqa: SIM905
    assert values(found, "volume") == {"a": 0.32, "b": 0.4, "c": 0.48}
    assert values(found, "volume", part="region", region="lateral") == {"a": 0.16, "b": 0.24, "c": 0.32}
    assert values(found, "volume", label="7") == {"a": 0, "b": 0, "c": 0}
    assert values(found, "slice_area", part="slice", slice="2")["a"] == 32
    assert {(row["name"], row["status"], row["model"], row["cut"]) for row in found} == {
        ("'=1+1", "review", "level50", "TRUE"),
        ("<b>x</b>", "review", "level50", "FALSE"),
    }
    whole = [(row["case"], row["label"], row["measure"]) for row in found if row["part"] == "whole"]
    assert len(whole) == len(set(whole))


def test_a_correction_is_measured_and_marked_at_once(results, table, rows):
    shutil.copy(results / "c.nii.gz", results / "a.nii.gz")
    cohort.measure(results / "a.nii.gz", table)
    assert values(rows(table), "volume", corrected="TRUE", status="ok") == {"a": 0.48}


@pytest.mark.parametrize(
    ("water_name", "fat_name", "water", "fat"),
    [
        ("w/{}.nii.gz", "f/{}.nii.gz", "w", "f"),
        ("w/{}_0000.nii.gz", "f/{}_0001.nii.gz", "w", "f"),
        ("d/{}_water.nii.gz", "d/{}_fat.nii.gz", "d", "d"),
        ("d/{}_0001.nii.gz", "d/{}_0000.nii.gz", "d:1", "d:0"),
    ],
)
def test_each_case_gets_its_own_water_and_fat(results, table, rows, grid, tmp_path, water_name, fat_name, water, fat):
    for case, percent in zip("abc", (10, 20, 70), strict=True):
        write_image(Image(np.full(grid.shape, 100 - percent), grid), tmp_path / water_name.format(case))
        write_image(Image(np.full(grid.shape, percent), grid), tmp_path / fat_name.format(case))
    cohort.measure(results, table, water=tmp_path / water, fat=tmp_path / fat)
    assert values(rows(table), "fat_fraction") == {"a": 10, "b": 20, "c": 70}


def test_channels_are_never_guessed(results, table, rows, grid, tmp_path):
    both = tmp_path / "dixon.nii.gz"
    write_image(Image(np.full((*grid.shape, 2), [75, 25]), grid), both)
    for water, fat, cause in (("", "", "Say which is water"), (":0", ":0", "both"), (":0", ":2", "2 channel")):
        with pytest.raises(InputError, match=cause):
            cohort.measure(results / "a.nii.gz", table, water=f"{both}{water}", fat=f"{both}{fat}")
    with pytest.raises(InputError, match="no water image for a"):
        cohort.measure(results, table, water=f"{both}:0", fat=f"{both}:1")
    assert not table.exists()
    cohort.measure(results / "a.nii.gz", table, water=f"{both}:0", fat=f"{both}:1")
    assert values(rows(table), "fat_fraction") == {"a": 25}


def test_a_bad_file_is_named_and_the_rest_are_measured(results, table, rows):
    (results / "b.nii.gz").write_bytes(b"half")
    [problem] = cohort.measure(results, table).problems
    assert "b.nii.gz" in problem
    assert list(values(rows(table), "volume")) == ["a", "c"]


def test_segments_of_one_name_get_one_value(tmp_path, table, rows, grid):
    data = np.zeros(grid.shape, np.uint8)
    data[:1], data[4:8] = 1, 2
    write_labels(LabelMap(data, grid, {1: "thin", 2: "thick"}), tmp_path / "in" / "a.seg.nrrd")
    write_labels(LabelMap((3 - data) % 3, grid, {2: "thin", 1: "thick"}), tmp_path / "in" / "b.seg.nrrd")
    cohort.measure(tmp_path / "in", table)
    assert values(rows(table), "volume", label="1", name="thin") == {"a": 0.4, "b": 0.4}


def test_thickness_by_name_with_its_maps(tmp_path, table, rows):
    grid = Grid((60, 60, 60), np.diag([0.8, 0.8, 0.8, 1]))
    offsets = grid.points_mm() - grid.centre_mm
    radius = np.linalg.norm(offsets, axis=-1)
    data = np.where(radius < 17, 1, 2 * ((radius < 20) & (offsets[..., 2] > 5)))
    write_labels(LabelMap(data, grid), tmp_path / "set" / "labels" / "a.nii.gz")
    (tmp_path / "set" / "images").mkdir()
    (tmp_path / "set" / "labels.csv").write_text("value,name\n1,bone\n2,Cartilage plate\n")
    for _ in range(2):
        cohort.measure(tmp_path / "set" / "labels", table, thickness=["cartilage_plate:1"], maps=tmp_path / "maps")
    assert values(rows(table), "thickness_mean", label="2")["a"] == pytest.approx(3, abs=0.3)
    assert np.median(nibabel.load(tmp_path / "maps/a_thickness_2.nii.gz").get_fdata()[data == 2]) == pytest.approx(
        3, 0.1
    )
    assert (tmp_path / "maps" / "a_thickness_2.vtk").is_file()
    for wrong, cause in (("2:9", "no label 9"), ("meniscus", "Cartilage plate"), ("2:2", "got"), ("2:1:3", "got")):
        with pytest.raises(InputError, match=cause):
            cohort.measure(tmp_path / "set", table, thickness=[wrong])


def test_the_table_never_replaces_a_mask_or_the_list_of_cases(results):
    for name in ("a.nii.gz", "cases.csv", "regions"):
        with pytest.raises(OutputError, match=name):
            cohort.measure(results, results / name)
    assert read_labels(results / "a.nii.gz").values.tolist() == [3]
