"""Files in and out. docs/formats.md gives the formats, the layouts and the rules."""

from sesamoid.io import limits
from sesamoid.io.checks import Report, check, require_trainable
from sesamoid.io.dataset import Case, Dataset, Finding
from sesamoid.io.files import atomic
from sesamoid.io.images import read_grid, read_image, write_field, write_image
from sesamoid.io.labels import read_labels, write_labels
from sesamoid.io.layouts import read_dataset, read_label_names
from sesamoid.io.markups import read_landmarks, write_landmarks
from sesamoid.io.meshes import write_mesh, write_surfaces
from sesamoid.io.scans import Scan, find_label_files, find_scans
from sesamoid.io.segments import label_colour
from sesamoid.io.tables import read_table, write_table

__all__ = [
    "Case",
    "Dataset",
    "Finding",
    "Report",
    "Scan",
    "atomic",
    "check",
    "find_label_files",
    "find_scans",
    "label_colour",
    "limits",
    "read_dataset",
    "read_grid",
    "read_image",
    "read_label_names",
    "read_labels",
    "read_landmarks",
    "read_table",
    "require_trainable",
    "write_field",
    "write_image",
    "write_labels",
    "write_landmarks",
    "write_mesh",
    "write_surfaces",
    "write_table",
]
