"""Operations on labels and classes, Undo, and images that change on disk."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from segment_scenes import cells
from tiny_data import examples, fitted

from visionstruct.datasets.loading import open_data

pytestmark = pytest.mark.slow

DAB = {"radius": 1, "points": [[5, 5]]}


def label(server, task, image, of):
    if task == "segment":
        return server.operate("stroke", image, **DAB, of=of)
    if task == "classify":
        return server.operate("label", image, classes=[[of]])
    server.operate("put", image, items=[{"id": "a", "box": [2, 2, 9, 9], "class": of}])
    return server.operate("accept", image)


def read(task, folder):
    """As `train` reads them: the class at one place of each labelled image."""

    def name(sample):
        if task == "segment":
            return sample.mask.legend.get(sample.mask.labels()[5, 5])
        return sample.label if task == "classify" else next(iter(sample.objects.labels), None)

    found = {one.image.name: name(one) for one in open_data(task, folder).check(None).samples}
    return {image: own for image, own in found.items() if own}


@pytest.fixture(params=["classify", "localize", "segment"])
def app(request, start, folder_of):
    task = request.param
    folder = folder_of(examples(task)[0][:4])

    def served():
        server = start(task, "label", folder, "--no-browser")
        server.configure()
        return server

    return task, folder, served


def test_classes_are_renamed_merged_and_removed_and_undo_outlives_the_server(app):
    task, folder, served = app
    server, steps = served(), []
    for image, name in enumerate("abc"):
        label(server, task, image, server.add_class(name))
    ids = server.classes()
    server.add_class("spare")

    def step(kind, expected, **given):
        steps.append(read(task, folder))
        server.operate(kind, **given)
        assert list(read(task, folder).values()) == expected

    step("rename", ["x", "b", "c"], of=ids["a"], name="x")
    step("rename", ["x", "a", "c"], of=ids["b"], name="a")
    step("merge", ["x", "x", "c"], of=ids["b"], into=ids["a"])
    step("drop", ["x", "x"], of=ids["c"])
    step("rename", ["c", "c"], of=ids["a"], name="c")
    assert "already" in server.add_class("c", 400)
    last = read(task, folder)
    server.kill()
    server = served()
    for before in reversed(steps):
        server.operate("undo")
        assert read(task, folder) == before
    server.operate("undo")
    assert server.operate("undo")["images"] == ["02.png"]
    for _ in range(len(steps) + 2):
        server.operate("redo")
    assert read(task, folder) == last


def test_an_operation_that_is_sent_again_after_a_restart_changes_nothing(start, folder_of):
    folder = folder_of(examples("classify")[0][:2])
    server = start("classify", "label", folder, "--no-browser")
    a, b = map(server.add_class, "ab")
    server.operate("label", 0, classes=[[a]], id="first")
    server.operate("label", 0, classes=[[b]])
    server.operate("label", 1, classes=[[b]])
    server.operate("undo", id="second")
    server.kill()
    server = start("classify", "label", folder, "--no-browser")
    server.operate("label", 0, classes=[[a]], id="first")
    server.operate("undo", id="second")
    assert read("classify", folder) == {"00.png": "b"}

    table = folder / "visionstruct-labels/classify/labels.csv"
    table.write_text("image,label\n00.png,a\n")
    assert "outside the page" in server.operate("undo", None, 409)["error"]
    assert read("classify", folder) == {"00.png": "a"}


def test_a_new_class_of_an_old_name_does_not_take_another_tools_labels(start, folders, tmp_path):
    folder = shutil.copytree(folders["classify"] / "train", tmp_path / "data")
    before = read("classify", folder)
    server = start("classify", "label", folder, "--no-browser")
    server.configure()
    server.operate("rename", of=1, name="zero")
    server.operate("drop", of=3)
    first = next(name for name, own in before.items() if own == "1")
    server.operate("label", first, classes=[[server.add_class("0")]])
    server.add_class("7")
    expected = {k: "zero" if v == "0" else v for k, v in before.items() if v != "7"}
    assert read("classify", folder) == expected | {first: "0"}
    assert server.call("state")["states"].count("n") == list(before.values()).count("7")


def test_labels_follow_a_renamed_image_and_leave_a_replaced_one(app, command):
    task, folder, served = app
    server = served()
    a, b = map(server.add_class, "ab")
    for image, of in enumerate([a, b, a]):
        label(server, task, image, of)
    seen = server.document(1)["picture"]
    (folder / "00.png").rename(folder / "new.png")
    for name in "01.png", "02.png":
        shutil.copy(folder / "03.png", folder / name)
    refused = server.operate("clear", "01.png", 409, pictures=[seen])
    assert "replaced on disk" in refused["error"]
    state = server.until(lambda state: "new.png" in state["names"] and "rr" in state["states"])
    assert state["names"] == ["01.png", "02.png", "03.png", "new.png"]
    assert server.document(0)["items"] == [] and server.document(0)["replaced"]
    assert read(task, folder) == {"new.png": "a"}
    assert "replaced after they were labelled, left out: 2" in command(task, "inspect", folder).out
    server.operate("keep", "01.png")
    server.operate("clear", "02.png")
    assert read(task, folder) == {"01.png": "b", "new.png": "a"}


def test_the_model_is_fitted_again_after_an_image_is_renamed(start, folder_of):
    images, labels = examples("classify")
    folder = folder_of(images[:8])
    server = start("classify", "label", folder, "--no-browser")
    ids = {name: server.add_class(name) for name in "017"}
    for image in range(6):
        server.operate("label", image, classes=[[ids[labels[image]]]])
    first = server.until(lambda state: state["model"] and not state["step"])["model"]
    (folder / "00.png").rename(folder / "zz.png")
    state = server.until(lambda s: "zz.png" in s["names"] and s["model"] != first)
    assert state["states"] == "dddddnnd"


@pytest.mark.parametrize("task", ["classify", "localize", "segment"])
def test_the_quick_model_follows_the_classes(task, start, folders, tmp_path):
    folder = shutil.copytree(folders[task] / "train", tmp_path / "data")
    server = start(task, "label", folder, "--no-browser")

    def proposed(*operation, **given):
        before = server.until(lambda state: state["model"] and not state["step"])["model"]
        server.operate(*operation, **given)
        server.until(lambda state: state["model"] != before and not state["step"])
        found = server.call("proposals", images=server.call("state")["names"][::2])
        if task != "segment":
            return {one["class"] for own in found for one in own["items"]}
        files = (next(folder.rglob(f".proposals/{own['id']}")) for own in found)
        return set(np.unique([np.load(file)["labels"] for file in files]).tolist())

    ids = proposed("rename", of=2, name="a")
    assert ids >= {1, 2}
    new = server.add_class("b")
    assert proposed("merge", of=2, into=new) == ids - {2} | {new}
    if task != "segment":
        assert proposed("drop", of=1) == ids - {1, 2} | {new}


def test_train_says_that_earlier_labels_are_ignored(start, folders, command, tmp_path):
    folder = shutil.copytree(folders["classify"] / "train", tmp_path / "data")
    count = len(read("classify", folder))
    server = start("classify", "label", folder, "--no-browser", "--no-existing")
    server.operate("label", 0, classes=[[server.add_class("other")]])
    server.kill()
    trained = command("classify", "train", folder, "--model", tmp_path / "m")
    assert "are ignored" in trained.err and "--existing" in trained.err
    start("classify", "label", folder, "--no-browser", "--existing")
    assert len(read("classify", folder)) == count


def test_paint_on_an_accepted_mask_stays_when_it_is_reopened_and_dabs_split(start, tmp_path):
    Y, X = np.indices((40, 60))
    clump = (np.hypot(Y - 20, X - 20) < 9) | (np.hypot(Y - 20, X - 35) < 9)
    for kind in "images", "masks":
        (tmp_path / kind).mkdir()
        Image.fromarray(np.uint8(255 * clump)).save(tmp_path / kind / "a.png")
    server = start("segment", "label", tmp_path, "--no-browser")
    server.configure(objects=True)

    def count(*points, of=2):
        answer = server.operate("stroke", 0, radius=1, points=points, of=of)
        return answer["documents"]["images/a.png"]["objects"]

    assert [count([18, 20]), count([37, 20]), count([52, 5])] == [1, 2, 3]
    server.operate("reopen", 0)
    assert not server.document(0)["done"] and server.document(0)["objects"] == 3
    server.operate("accept", 0)
    (sample,) = open_data("segment", tmp_path).for_training().samples
    objects = sample.mask.instances()
    assert len({0, objects[20, 14], objects[20, 41], objects[5, 52]}) == 4
    assert np.array_equal(objects[8:] > 0, clump[8:])
    assert count([22, 20], [33, 20]) == 2


def test_an_unused_class_leaves_the_score_as_it_is(start, folder_of, tmp_path):
    images = examples("segment", 1)[0]
    folder, scores = folder_of([images[0], images[0]]), []
    fitted("segment").save(tmp_path / "m")
    server = start("segment", "label", folder, "--no-browser", "--model", tmp_path / "m")
    for image in 0, 1:
        (shown,) = server.call("proposals", images=[server.name(image)])
        server.operate("stroke", image, radius=4, points=[[5, 5], [20, 5]], of=2, proposal=shown)
        server.operate("accept", image, proposal=shown)
        state = server.until(lambda state, image=image: state["score"]["images"] > image)
        scores.append(state["score"]["curve"][-1])
        server.add_class(f"unused {image}")
    accepted = np.array(Image.open(next(Path(folder).rglob("masks/00.png.png")))) == 2
    (found,) = fitted("segment").predict(images[:1])
    assert scores == pytest.approx([(accepted & found).sum() / (accepted | found).sum()] * 2, 1e-3)


def test_a_mask_that_was_shown_is_accepted_after_a_restart(start, folder_of, tmp_path):
    folder = folder_of(cells(0, 1)[0])
    fitted("segment").save(tmp_path / "m")
    server = start("segment", "label", folder, "--no-browser", "--model", tmp_path / "m")
    (first,), (second,) = (server.call("proposals", images=["00.png"]) for _ in range(2))
    server.operate("stroke", 0, **DAB, of=1, proposal=first)
    server.kill()
    server = start("segment", "label", folder, "--no-browser")
    assert "no longer" in server.operate("accept", 0, 409, proposal=second)["error"]
    server.operate("propose", 0, newer=second)
    server.operate("accept", 0, proposal=second)
    (expected,) = fitted("segment").predict([folder / "00.png"])
    mask = open_data("segment", folder).for_training().samples[0].mask.read()
    assert np.array_equal(mask[12:], expected[12:])
