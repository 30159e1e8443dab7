import pickle

import numpy as np

from sesamoid import io


def names(*paths):
    return [scan.name for scan in io.find_scans(paths)]


def test_a_folder_of_files_channels_and_dicom(save, save_series, truth, tmp_path):
    for name in ("in/genou é.nii.gz", "in/leg_0000.nii", "in/._leg_0000.nii", "in/visit_0003.nii", "in/out/leg.nii"):
        save(name)
    save("in/leg_0001.nii.gz", truth.scan // 2)
    save_series("in/p01/study")
    (tmp_path / "in/notes.txt").write_text("no scan")
    scans = {scan.name: scan for scan in pickle.loads(pickle.dumps(io.find_scans([tmp_path / "in"])))}
    assert set(scans) == {"genou é", "leg", "visit_0003", "p01"}
    np.testing.assert_array_equal(scans["leg"].read().data, np.stack([truth.scan, truth.scan // 2], -1))
    np.testing.assert_array_equal(scans["p01"].read().data, truth.scan)
    assert names(tmp_path / "in/p01/study") == ["study"]


def test_a_data_set_means_its_images(save, save_enhanced, truth, tmp_path):
    save("one/images/a.nii"), save("one/labels/b.nii")
    assert names(tmp_path / "one") == ["a"]
    assert io.find_label_files(tmp_path / "one") == {"b": tmp_path / "one/labels/b.nii"}
    for series, name in enumerate("ab"):
        save_enhanced(f"two/images/{name}.dcm", {"W": truth.scan}, series)
    assert names(tmp_path / "two") == ["a", "b"]


def test_no_two_scans_share_a_name_on_any_disk(save):
    paths = [save(name) for name in ("a/scan.nii", "b/Scan.nii", "b/scan.nii.gz", "c/a_scan.nii", "c/other.nii")]
    assert names(*paths, paths[0]) == ["a_scan_2", "b_Scan", "b_scan_2", "a_scan", "other"]


def test_bad_files_fail_only_when_read(save, truth, tmp_path, refused):
    save("in/blank.nii", truth.scan * 0 + 5), save("in/flat.nii", truth.scan[:, :, :1]), save("in/good.nii")
    save("in/gap_0000.nii"), save("in/gap_0002.nii")
    save("in/odd_0000.nii"), save("in/odd_0001.nii", truth.scan[1:])
    (tmp_path / "in/cut.nii.gz").write_bytes(b"\x1f\x8b")
    scans = {scan.name: scan for scan in io.find_scans([tmp_path / "in", tmp_path / "lost.nii"])}
    for name, file, cause in [
        ("blank", "blank.nii", "blank"),
        ("flat", "flat.nii", "single slice"),
        ("gap", "gap_0001.nii", "no such file"),
        ("odd", "odd_0001.nii", "11 x 10 x 7"),
        ("cut", "cut.nii.gz", "cut short"),
        ("lost", "lost.nii", "no such file"),
    ]:
        refused(lambda _, name=name: scans[name].read(), file, cause)
    assert scans["good"].read().grid.shape == truth.scan.shape
    assert io.read_image(tmp_path / "in/blank.nii").data.max() == 5


def test_an_empty_folder_and_twin_label_maps_are_refused(save, tmp_path, refused):
    refused(io.find_scans, tmp_path, "holds no")
    refused(io.find_label_files, tmp_path, "holds no")
    save("a.nii"), save("A.nii.gz")
    refused(io.find_label_files, tmp_path, "a.nii", "A.nii.gz")
