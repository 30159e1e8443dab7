"""Label fusion, and classifiers that correct its boundaries."""
