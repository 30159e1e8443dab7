"""Landmarks and meshes, which Slicer keeps in LPS."""

import json

import meshio
import numpy as np
import pytest

from sesamoid import io
from sesamoid.errors import OutputError
from sesamoid.geometry import Grid, LabelMap, Landmarks

FLIP = np.array([-1, -1, 1])
COLUMNS = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"


@pytest.mark.parametrize(
    ("text", "signs"),
    [
        (f"# CoordinateSystem = 0\n{COLUMNS}n,1,2,3,0,0,0,1,1,1,0,tip,,\n", 1),
        (f"# CoordinateSystem = LPS,,\r\n{COLUMNS}n,1,2,3,0,0,0,1,1,1,0,tip,,\r\n,,,\r\n", FLIP),
        ("# columns = label,x,y,z,sel,vis\ntip,1,2,3,1,1\n", 1),
    ],
)
def test_fcsv(tmp_path, text, signs):
    (tmp_path / "a.fcsv").write_text(text)
    landmarks = io.read_landmarks(tmp_path / "a.fcsv")
    assert landmarks.names == ("tip",)
    np.testing.assert_array_equal(landmarks.points_mm[0], np.array([1, 2, 3]) * signs)


def test_markups_are_lps_unless_they_say_otherwise(tmp_path):
    points = [{"label": "a", "position": [1, 2, 3]}, {"positionStatus": "missing"}]
    markups = [{"controlPoints": points}, {"coordinateSystem": "RAS", "controlPoints": points[:1]}]
    (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": markups}))
    landmarks = io.read_landmarks(tmp_path / "a.mrk.json")
    assert landmarks.names == ("a", "2", "a") and landmarks.absent.tolist() == [False, True, False]
    np.testing.assert_array_equal(landmarks.points_mm[::2], [[-1, -2, 3], [1, 2, 3]])


def test_written_landmarks_mark_the_absent(tmp_path):
    landmarks = Landmarks(("a", "é"), np.array([[1.0, 2, 3], [4, 5, 6]]), np.array([False, True]))
    io.write_landmarks(landmarks, tmp_path / "a.mrk.json")
    (markup,) = json.loads((tmp_path / "a.mrk.json").read_text())["markups"]
    assert markup["coordinateSystem"] == "LPS" and markup["controlPoints"][1]["position"] == [-4, -5, 6]
    back = io.read_landmarks(tmp_path / "a.mrk.json")
    assert back.names == landmarks.names and back.absent.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.mrk.json", "{\n,", "line 2"),
        ("a.mrk.json", '{"markups": []}', "no points"),
        ("a.fcsv", "a,nan,2,3", "number"),
    ],
)
def test_bad_landmarks_are_named(tmp_path, refused, name, text, cause):
    (tmp_path / name).write_text(text)
    refused(io.read_landmarks, tmp_path / name, cause)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("suffix", [".ply", ".stl"])
def test_a_surface_encloses_its_label_and_faces_outwards(truth, tmp_path, suffix, mirror):
    ball = np.linalg.norm(np.indices((20, 20, 20)).T - [8, 9, 12], axis=-1).T < 7.5
    grid = Grid(ball.shape, truth.affine @ np.diag([mirror, 1, 1, 1]))
    io.write_surfaces(LabelMap(ball * 700, grid), tmp_path / f"a{suffix}")
    assert b"SPACE=LPS" in (tmp_path / f"a{suffix}").read_bytes()[:80]
    mesh = meshio.read(tmp_path / f"a{suffix}")
    centred = mesh.points * FLIP - grid.to_world([8, 9, 12])
    np.testing.assert_allclose(centred.mean(axis=0), 0, atol=0.01)
    volume = np.linalg.det(centred[mesh.cells_dict["triangle"]]).sum() / 6
    assert volume == pytest.approx(ball.sum() * grid.voxel_mm3, rel=0.03)


def test_a_folder_gets_a_safely_named_mesh_for_each_label(truth, tmp_path):
    labels = LabelMap(truth.labels, Grid(truth.labels.shape, truth.affine), {3: "../left bone"})
    io.write_surfaces(labels, tmp_path / "meshes")
    assert {path.name for path in (tmp_path / "meshes").iterdir()} == {"3_left_bone.vtk", "1200.vtk"}


def test_values_travel_with_their_vertices(tmp_path, refused):
    vertices, faces, values = np.eye(3) * 5, np.array([[0, 1, 2]]), np.array([1.5, 2, 0])
    write = lambda path: io.write_mesh(vertices, faces, path, values=values, name="thickness")  # noqa: E731
    write(tmp_path / "a.ply")
    np.testing.assert_array_equal(meshio.read(tmp_path / "a.ply").point_data["thickness"], values)
    refused(write, tmp_path / "a.stl", ".vtk", kind=OutputError)
    # meshio reads VTK's unstructured grids only, which differ from polygon data in two keywords and a list of types.
    write(tmp_path / "a.vtk")
    content = (
        (tmp_path / "a.vtk").read_bytes().replace(b"POLYDATA", b"UNSTRUCTURED_GRID").replace(b"POLYGONS", b"CELLS")
    )
    (tmp_path / "a.vtk").write_bytes(content.replace(b"POINT_DATA", b"CELL_TYPES 1\n\0\0\0\5\nPOINT_DATA"))
    mesh = meshio.read(tmp_path / "a.vtk")
    np.testing.assert_array_equal(mesh.points, vertices * FLIP)
    np.testing.assert_array_equal(mesh.cells_dict["triangle"], faces)
    np.testing.assert_array_equal(mesh.point_data["thickness"].ravel(), values)
