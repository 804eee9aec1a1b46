"""Points and the checked total, through the page's server."""

import shutil

import numpy as np
import pytest
from segment_scenes import cells, dotted_cells
from server.conftest import rows_of

from visionstruct import Localizer, Segmenter
from visionstruct.datasets.loading import open_data

pytestmark = pytest.mark.slow


def test_a_folder_takes_points_or_boxes_and_exports_what_it_took(start, folder_of, tmp_path):
    images, points = dotted_cells(0, 3)
    server = start("localize", "label", folder := folder_of(images), "--no-browser")
    server.configure()
    assert server.call("state")["tool"] is None
    server.accept_points(0, points[0])
    server.operate("accept", 1)
    box = {"id": "a", "box": [1, 1, 5, 5], "class": 1}
    assert "never both" in server.operate("put", 2, 409, items=[box])["error"]
    assert server.call("state")["tool"] == "point"

    server.zip("points").extractall(tmp_path / "export")
    for root in folder, tmp_path / "export":
        first, empty = (one.objects for one in open_data("localize", root).for_training().samples)
        assert first.boxes[:, :2].tolist() == points[0].tolist() and not empty.labels

    for _ in range(3):
        server.operate("undo")
    server.operate("put", 2, items=[box])
    assert server.call("state")["tool"] == "box"


def test_the_pages_total_is_that_of_the_command(start, folder_of, command, tmp_path):
    images, points = dotted_cells(1, 9)
    Localizer(jobs=1).fit(*dotted_cells(0)).save(model := tmp_path / "model")
    arguments = "localize", "label", (folder := folder_of(images)), "--no-browser", "--model", model
    server = start(*arguments)
    assert server.call("check") is None
    assert "apply the model" in server.call("check", 400, begin=True)["error"]
    server.run("results")
    queue = server.call("check", begin=True)["queue"]
    truth = {name: points[int(name[:2])][n:] for n, name in enumerate(queue)}

    server.accept_points(queue[0], truth[queue[0]])
    server.accept_points(queue[2], truth[queue[2]])
    gap = server.call("check")
    assert (gap["checked"], gap["rows"], gap["queue"][0]) == (1, [], queue[1])
    for name in queue[1], queue[3]:
        server.accept_points(name, truth[name])
    (total,) = server.call("check")["rows"]
    assert total["checked"] == 4 and total["low"] < total["estimate"] < total["predicted"]

    plain = shutil.copytree(folder, tmp_path / "plain", ignore=shutil.ignore_patterns("vision*"))
    command("localize", "predict", model, plain, "--out", out := tmp_path / "out", "--check", 4)
    assert command("localize", "total", out, folder).status == 0
    assert rows_of(server.zip("results").read("totals.csv")) == rows_of(
        (out / "totals.csv").read_bytes()
    )

    server.operate("rename", of=1, name="cell")
    server.kill()
    server = start(*arguments)
    assert server.call("check")["rows"] == [total | {"label": "cell"}]
    for name in queue[4:]:
        server.accept_points(name, truth[name])
    (whole,) = server.call("check")["rows"]
    assert whole["low"] == whole["high"] == sum(map(len, truth.values()))


def test_a_figures_objects_are_totalled_under_its_class(start, folder_of, tmp_path):
    Segmenter(jobs=1).fit(*cells(0)).save(model := tmp_path / "model")
    server = start("segment", "label", folder_of(cells(1, 4)[0]), "--no-browser", "--model", model)
    server.configure(objects=True)
    server.operate("rename", of=2, name="cell")
    (shown,) = server.call("proposals", images=["00.png"])
    server.operate("accept", 0, proposal=shown)
    server.run("results")
    check = server.call("check", begin=True)
    assert check["known"] == 1 and sorted(check["queue"]) == ["01.png", "02.png", "03.png"]
    for name in check["queue"]:
        server.operate("accept", name, proposal=server.call("proposals", images=[name])[0])
    (total,) = server.call("check")["rows"]
    assert total["label"] == "cell" and total["low"] == total["high"] == total["predicted"]
    assert total["estimate"] == sum(len(np.unique(mask)) - 1 for mask in cells(1, 4)[1])
