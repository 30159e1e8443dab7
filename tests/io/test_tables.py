import csv
import errno

import numpy as np
import pytest

from sesamoid import io
from sesamoid.errors import OutputError


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+a", "-a", "@a", "'=1+1", "-1+1"]
    plain = ["-2.5", "1e-05", "<b>x</b>", 'é, "a"; b\nc', "'quoted'"]
    rows = [{"text": text, "number": -np.float32(0.5)} for text in risky + plain]
    io.write_table([*rows, ["x", np.nan]], tmp_path / "t.csv", ["text", "number"])
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        cells = list(csv.reader(file))[1:]
    assert cells == [*([f"'{text}", "-0.5"] for text in risky), *([text, "-0.5"] for text in plain), ["x", ""]]
    assert [row["text"] for row in io.read_table(tmp_path / "t.csv")] == [*risky, *plain, "x"]


@pytest.mark.parametrize("text", ["\ufeffa,b\r\n1, é\r\n\r\n", "sep=;\na;b;\n1;é;\n;;\n", "\na\tb\r1\té"])
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert io.read_table(tmp_path / "t.csv") == [{"a": "1", "b": "é"}]


@pytest.mark.parametrize(
    ("content", "cause"), [("a,b\né,2".encode("cp1252"), "UTF-8"), (b"a,b\n1,2,3", "line 2"), (b"a,a\n1,2", "two")]
)
def test_an_ambiguous_table_names_its_cause(tmp_path, refused, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    refused(io.read_table, tmp_path / "t.csv", cause)


@pytest.mark.parametrize(
    ("error", "seen"), [(OSError(errno.ENOSPC, "No space left"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_loses_nothing_and_leaves_nothing(tmp_path, error, seen):
    path = tmp_path / "scan.nii.gz"
    path.write_text("old")
    with pytest.raises(seen), io.atomic(path) as temporary:
        temporary.write_text("half")
        assert [scan.paths for scan in io.find_scans(tmp_path)] == [(path,)]
        raise error
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_an_impossible_place_is_an_output_error(tmp_path, refused):
    (tmp_path / "file").touch()
    refused(lambda path: io.write_table([], path, ["a"]), tmp_path / "file/t.csv", kind=OutputError)
