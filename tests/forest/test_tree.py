import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

from sesamoid.forest import Tree


def test_samples_reach_the_leaves_that_scikit_learn_gives():
    features = np.random.default_rng(0).integers(100, size=(1000, 6)).astype(np.float32)
    targets = np.sin(features[:, :2] / 20)
    options = {"max_features": 3, "max_depth": 9, "min_samples_leaf": 4, "min_samples_split": 16, "random_state": 5}
    theirs = ExtraTreeRegressor(**options).fit(features, targets).apply(features)
    tree = Tree.grow(features, targets, tries=3, depth=9, seed=5)
    assert np.array_equal(tree.leaves(features.ravel(), np.arange(1000) * 6, np.arange(6)), theirs)


@pytest.mark.parametrize("children", [[[1, 2], [1, 1]], [[1, 1], [0, 0]], [[-1, 1], [1, 1]]])
def test_a_tree_that_leads_nowhere_or_in_circles_is_refused(children):
    with pytest.raises(ValueError, match="children"):
        Tree(np.zeros(2, np.int32), np.zeros(2, np.float32), np.array(children, np.int32))
