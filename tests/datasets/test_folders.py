import shutil

import numpy as np
import pytest

from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.splits.subsets import holdout, object_crops
from visionstruct.errors import DataError, OptionError

from .builders import (
    load,
    names,
    noise,
    noted,
    photos,
    put,
    voc_folder,
    voc_object,
    voc_xml,
)


def test_clutter_is_neither_image_nor_class(tmp_path):
    photos(tmp_path, "cat/a.png", "dog/b.png", "__MACOSX/cat/a.png", ".ipynb_checkpoints/c.png")
    for name in (".DS_Store", "cat/._a.png", "dog/Thumbs.db", "README.md", "docs/README.txt"):
        put(tmp_path / name, b"\0\5\26")
    dataset = load("classify", tmp_path)
    assert (names(dataset), dataset.classes) == (["cat/a.png", "dog/b.png"], ("cat", "dog"))


def test_names_in_any_script_and_accents_in_either_form(tmp_path):
    photos(tmp_path, "train/caf\u00e9/a b.png", "train/猫 v1.2/x.y.png", "test/cafe\u0301/é.png")
    assert load("classify", tmp_path, "train").classes == ("caf\u00e9", "猫 v1.2")
    assert load("classify", tmp_path, "test").classes == ("caf\u00e9",)


@pytest.mark.parametrize(
    ("folders", "splits", "classes"),
    [
        (["train/in/Hall", "train/out/Sea", "test/in/Hall"], "train test", "in/Hall out/Sea"),
        (["bus", "car", "train"], "", "bus car train"),
        (["train/bus", "train/train", "valid/train"], "train val", "bus train"),
        (["test_tube", "train_station"], "", "test_tube train_station"),
        (["set/v1/Training/a", "set/v1/Training/b", "set/v1/Testing/a"], "train test", "a b"),
        (["seg_train/seg_train/a", "seg_train/seg_train/b", "seg_pred"], "train", "a b"),
        (["a/train", "a/test", "b/train"], "train test", "a b"),
        (["mask", "no_mask"], "", "mask no_mask"),
    ],
)
def test_splits_and_classes_from_folders(tmp_path, folders, splits, classes):
    photos(tmp_path, *(f"{folder}/1.png" for folder in folders))
    data = open_data("classify", tmp_path)
    assert data.splits == tuple(splits.split())
    assert data.for_training().classes == tuple(classes.split())


def test_a_link_back_up_is_not_followed(tmp_path):
    photos(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a/again").symlink_to(tmp_path)
    assert names(load("classify", tmp_path)) == ["a/1.png", "b/1.png"]


def test_all_unusable_files_are_listed_or_skipped(tmp_path):
    photos(tmp_path, "a/good.png", "b/good.png", "stray.png")
    put(tmp_path / "a/empty.png", b"")
    with pytest.raises(DataError, match=r"(?s)--skip-bad.*empty.png: is empty.*stray.png: lies in"):
        load("classify", tmp_path)
    dataset = load("classify", tmp_path, skip_bad=True)
    assert (len(dataset.samples), len(dataset.unusable)) == (2, 2)


def test_inspection_names_missing_classes_duplicates_and_bad_files(tmp_path):
    original, *_ = photos(
        tmp_path, "train/a/1.png", "train/b/1.png", "test/a/1.png", "test/c/1.png"
    )
    shutil.copy(original, tmp_path / "test/a/copy.png")
    put(tmp_path / "train/a/bad.png", b"")
    found = inspect_data("classify", tmp_path)
    assert found.missing_classes == {"train": ("c",), "test": ("b",)}
    assert found.duplicates == {("train", "test"): 1}
    assert list(found.duplicates.values()) == [1]
    for text in ("train lacks these classes: c", "also in train: 1", "bad.png: is empty"):
        assert noted(found.lines(), text)


def test_default_splits(tmp_path):
    photos(tmp_path, "train/a/1.png", "val/a/1.png")
    data = open_data("classify", tmp_path)
    assert (data.for_training().split, data.for_evaluation().split) == ("train", "val")
    with pytest.raises(DataError, match="no split test; --split takes train, val"):
        data.for_evaluation("test")
    assert open_data("classify", tmp_path / "val").for_evaluation().split is None


@pytest.mark.parametrize(
    ("task", "cause"),
    [("classify", "no class folders"), ("segment", "--masks"), ("localize", "--annotations")],
)
def test_images_with_no_truth(tmp_path, task, cause):
    with pytest.raises(DataError, match="holds no images"):
        open_data(task, tmp_path)
    with pytest.raises(DataError, match="gone does not exist"):
        open_data(task, tmp_path / "gone")
    photos(tmp_path, "a.png", "b.png")
    with pytest.raises(DataError, match=cause):
        open_data(task, tmp_path)


@pytest.mark.parametrize("folder", ["ImageSets/Main", "."])
@pytest.mark.parametrize(
    "text",
    [
        "a\nb c\n",
        "a.png\r\n\r\nb c.jpg\r\n",
        "a -1\nb c  1\n",
        "\ufeff# fold 1\nC:\\data\\JPEGImages\\a.png\n./JPEGImages/b c.png\na",
    ],
)
def test_split_lists(tmp_path, folder, text):
    voc_folder(tmp_path, "a", "b c", "b")
    put(tmp_path / folder / "train.txt", text)
    put(tmp_path / folder / "cat_train.txt", "b 1")
    put(tmp_path / folder / "val.txt", "b")
    data = open_data("localize", tmp_path)
    assert data.splits == ("train", "val")
    assert names(data.for_training()) == ["JPEGImages/a.png", "JPEGImages/b c.png"]


def test_a_listed_image_is_never_taken_from_another_class(tmp_path):
    photos(tmp_path, "cat/1.png", "dog/2.png")
    put(tmp_path / "train.txt", "cat/1.png 0\ncat/2.png 0\n")
    with pytest.raises(DataError, match=r"train.txt: line 2 names 'cat/2.png 0'"):
        load("classify", tmp_path, "train")


def test_holdout_is_seeded_and_stratified(tmp_path):
    counts = {"a": 20, "b": 10, "c": 1}
    photos(tmp_path, *(f"{label}/{n}.png" for label in counts for n in range(counts[label])))
    dataset = load("classify", tmp_path)
    train, held = holdout(dataset, 0.2, seed=1)
    assert [sample.label for sample in held.samples] == list("aaaabb")
    assert sorted(names(train) + names(held)) == names(dataset)
    assert names(holdout(dataset, 0.2, 1)[1]) == names(held) != names(holdout(dataset, 0.2, 2)[1])
    assert holdout(dataset, 0.99, 0)[0].classes == ("a", "b", "c")
    with pytest.raises(OptionError, match="--holdout"):
        holdout(dataset, 20, 0)


def test_classifying_boxes_crops_the_objects_that_are_not_difficult(tmp_path):
    hard = voc_object(name="dog", extra="<difficult>1</difficult>")
    dataset = load("classify", voc_folder(tmp_path, "a", xml=voc_xml(hard, voc_object())))
    assert (dataset.samples[0].label, dataset.classes) == (None, ("cat", "dog"))
    (crop,) = object_crops(dataset).samples
    assert crop.label == "cat"
    np.testing.assert_array_equal(crop.image.read(), noise()[5:21, 4:20])
