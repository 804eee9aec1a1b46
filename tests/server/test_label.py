"""The labelling server: who gets in, and what ends up on disk."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from segment_scenes import fields
from tiny_data import examples

from visionstruct import load
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError

STROKE = {"radius": 1, "points": [[5, 5], [15, 5]]}


def contents(folder):
    files = (file for file in folder.rglob("*") if "visionstruct-labels" not in file.parts)
    return {file: file.read_bytes() for file in files if file.is_file()}


def test_only_the_token_from_this_machine_gets_in(start, folder_of, command):
    folder = folder_of(examples("segment")[0][:2])
    (folder / "broken.png").write_text("no picture")
    server = start("segment", "label", folder, "--no-browser")
    assert server.url.startswith("http://127.0.0.1:")
    for path in "/", "/static/page.js", f"/thumbnail/{server.document(0)['picture']}":
        assert (
            server.request(path)[0]
            == server.request(f"{path}?token={server.token}", token=False)[0]
            == 200
        )
        assert (
            server.request(path, token=False)[0]
            == server.request(f"{path}?token=%C3%A9", token=False)[0]
            == 401
        )
        assert server.request(path, Host="example.invalid")[0] == 403
        assert server.request(path, Origin="http://127.0.0.1:1")[0] == 403
    for path in "/static/../label.py", "/download/..%2Fsettings.json", "/thumbnail/00.png":
        assert server.request(path)[0] == 404
    assert server.request("/api/operate", b"", **{"Content-Length": "3000000"})[0] == 413
    for body in "", "[1]", '{"operation": {"id": 1, "kind": "stroke"}}':
        assert server.request("/api/operate", body)[0] == 400
    assert "radius" in server.operate("stroke", 0, 400, **STROKE | {"radius": 1e9}, of=1)["error"]
    assert "removed" in server.operate("stroke", 0, 409, **STROKE, of=3)["error"]
    assert "broken.png" in server.document(2)["fault"]
    assert "no longer in the folder" in server.document("../00.png")["fault"]
    assert "is open in another" in command("segment", "label", folder, "--no-browser").err


def test_an_edit_that_cannot_be_written_is_reported_and_can_be_sent_again(start, folder_of):
    folder = folder_of(examples("segment")[0][:1])
    server, strokes = (
        start("segment", "label", folder, "--no-browser"),
        folder / "visionstruct-labels/segment/strokes",
    )
    (strokes / "00.png.png").mkdir(parents=True)
    assert "00.png.png" in server.operate("stroke", 0, 507, **STROKE, of=2, id="a")["error"]
    tile = server.request(f"/overlay/{server.document(0)['picture']}/0/0/0")[1]
    assert not np.any(Image.open(io.BytesIO(tile)).getchannel("A"))
    (strokes / "00.png.png").rmdir()
    server.operate("stroke", 0, **STROKE, of=2, id="a")
    assert np.array(Image.open(strokes / "00.png.png"))[5, 10] == 2


@pytest.mark.slow
@pytest.mark.parametrize("task", ["segment", "localize", "classify"])
def test_existing_labels_show_stay_as_they_are_and_give_way_to_edits(
    task, start, folders, tmp_path
):
    folder = shutil.copytree(folders[task] / "train", tmp_path / "data")
    before, old = contents(folder), open_data(task, folder).for_training().samples
    server = start(task, "label", folder, "--no-browser")
    server.configure()
    assert server.call("state")["states"] == "d" * len(old)
    shown = server.document(0)["items"]
    if task == "segment":
        server.operate("stroke", 0, **STROKE, of=2)
    elif task == "localize":
        assert [one["box"] for one in shown] == old[0].objects.boxes.tolist()
        server.operate("remove", 0, ids=[shown[0]["id"]])
    else:
        assert "own files" in server.operate("label", 0, 400, classes=[None])["error"]
        server.operate("label", 0, classes=[[3]])
        server.operate("rename", of=3, name="seven")
    first, *rest = open_data(task, folder).for_training().samples
    assert contents(folder) == before
    with pytest.raises(DataError, match="without this --void"):
        open_data(task, folder, ReadOptions(void=("7",)))
    if task == "segment":
        changed = first.mask.read() != old[0].mask.read()
        assert changed[5, 10] and not changed[8:].any()
        assert np.array_equal([s.mask.read() for s in rest], [s.mask.read() for s in old[1:]])
    elif task == "localize":
        assert np.array_equal(first.objects.boxes, old[0].objects.boxes[1:])
        assert [s.objects.labels for s in rest] == [s.objects.labels for s in old[1:]]
    else:
        assert (first.label, rest[0].label, rest[-1].label) == ("seven", "0", "seven")


@pytest.mark.slow
def test_train_reads_strokes_of_several_named_classes_with_no_flag(
    start, folder_of, command, tmp_path
):
    images, masks = fields()
    folder = folder_of(images[:4])
    server = start("segment", "label", folder, "--no-browser")
    server.configure()
    values = [3, 7, 20, 41]
    for id, value in enumerate(values, 1):
        server.operate("rename" if id < 3 else "add", of=id, name=f"field {value}")
    for image, mask in enumerate(masks[:3]):
        for y in range(3, len(mask), 9):
            for x in (x for x in range(3, len(mask.T), 9) if mask[y, x] in values):
                of = values.index(mask[y, x]) + 1
                server.operate("stroke", f"{image:02}.png", radius=1, points=[[x, y]], of=of)
    assert command("segment", "train", folder, "--model", tmp_path / "m").status == 0
    model = load(tmp_path / "m")
    assert (model.classes_, model.training_.images) == (tuple(f"field {v}" for v in values), 3)
    assert np.mean(np.take(values, model.predict(images[3:4])[0] - 1) == masks[3]) > 0.8


@pytest.mark.slow
def test_tags_and_failed_training_leave_the_page_usable(start, folder_of, command, tmp_path):
    folder = folder_of(examples("classify")[0][:6])
    server = start("classify", "label", folder, "--no-browser", "--tags")
    failed = server.run("train")
    assert failed["status"] == "failed" and "classify label FOLDER" in failed["lines"][-1]
    a, b = map(server.add_class, "ab")
    assert "semicolon" in server.add_class("a;b", 400)
    for image, tags in enumerate([[b, a], []]):
        server.operate("label", image, classes=[tags])
    assert [one.tags for one in open_data("classify", folder).for_training().samples] == [
        ("a", "b"),
        (),
    ]
