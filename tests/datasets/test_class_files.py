import pytest

from visionstruct.datasets.tables.class_files import read_class_costs, read_class_tree
from visionstruct.errors import DataError


def test_cost_headings_match_in_any_case_unless_case_tells_classes_apart(tmp_path):
    (path := tmp_path / "costs.csv").write_text("TRUE,DOG,True\ndog,0,2\ntrue,3,0\n")
    assert read_class_costs(path, ["dog", "true"]).tolist() == [[0, 2], [3, 0]]
    path.write_text("true,a,A\nA,5,0\na,0,1\n")
    assert read_class_costs(path, ["A", "a"]).tolist() == [[0, 5], [1, 0]]


def test_a_class_has_one_place_in_the_tree(tmp_path):
    (path := tmp_path / "tree.txt").write_text("pet/cat\nwild/big/cat\n")
    assert read_class_tree(path, ["big/cat"]) == {"wild/": None, "big/cat": "wild/"}
    with pytest.raises(DataError, match="line 2 puts cat in a second place"):
        read_class_tree(path, ["cat"])
