"""The labelling page in Chromium, with real pointer events."""

import json

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt
from tiny_data import examples, fitted

from visionstruct import load
from visionstruct.datasets.loading import open_data

MARKUP = "<img src=x onerror=alert(1)>"


def opened(page, server):
    page.goto(server.url)
    page.wait_for_selector("#canvas[data-view], #grid figure")


def drag(page, *points, button="left"):
    """In the image's pixels."""
    x, y, scale = map(float, page.get_attribute("#canvas", "data-view").split(","))
    corner = page.locator("#canvas").bounding_box()
    first, *rest = [(corner["x"] + x + scale * a, corner["y"] + y + scale * b) for a, b in points]
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in rest:
        page.mouse.move(*point, steps=3)
    page.mouse.up(button=button)


def saved(page):
    page.wait_for_selector("#saved:text-is('Saved')")


def deepest(region):
    depth = distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    return np.add(np.unravel_index(depth.argmax(), depth.shape)[::-1], 0.5)


def test_from_two_strokes_to_a_mask_a_score_and_a_report(page, start, folder_of):
    images, masks = examples("segment")
    folder = folder_of(images[:4], {3: f"03{MARKUP}.png"})
    own, server = (
        folder / "visionstruct-labels/segment",
        start("segment", "label", folder, "--no-browser"),
    )
    opened(page, server)
    assert "Paint a stroke" in page.wait_for_selector("#hint:has-text('Paint')").inner_text()
    assert page.locator("#rows li").last.inner_text() == f"03{MARKUP}.png"
    page.shoot("segment-first")
    page.locator("#radius").fill("25")
    figure, ground = deepest(masks[0]), deepest(masks[0] == 0)
    drag(page, figure, figure + 1)
    page.keyboard.press("1")
    drag(page, (2, 2), (62, 2), (62, 46), (2, 46))
    drag(page, ground)
    saved(page)
    strokes = np.array(Image.open(own / "strokes/00.png.png"))
    assert (strokes[*figure.astype(int)[::-1]], strokes[2, 30]) == (2, 1)
    page.wait_for_selector("#hint:has-text('Dab where')")
    assert not (own / "masks").exists()
    page.shoot("segment-predicted")

    page.keyboard.press("Enter")
    page.wait_for_selector("#tally:has-text('1 of 4 done')")
    accepted = np.array(Image.open(own / "masks/00.png.png"))
    assert (accepted[strokes > 0] == strokes[strokes > 0]).all()
    assert 2 * np.sum(strokes == 2) < np.sum(accepted == 2) < accepted.size / 2
    page.wait_for_selector("#hint:has-text('Dab where')")
    page.keyboard.press("Enter")
    page.wait_for_selector("#score:has-text('IoU')")

    with page.context.expect_page(timeout=600_000) as report:
        page.keyboard.press("t")
        page.wait_for_selector("#training:visible")
        page.shoot("segment-training")
    assert "segment" in report.value.wait_for_selector(".brand").inner_text()
    assert load(own / "trained.model").training_.images == 2


def test_undo_redo_zoom_pan_and_channels(page, start, folder_of):
    import tifffile

    folder = folder_of([])
    planes = np.random.default_rng(0).integers(100, 900, (4, 700, 1100), np.uint16)
    tifffile.imwrite(folder / "a.tif", planes, imagej=True, metadata={"axes": "CYX"})
    file = folder / "visionstruct-labels/segment/strokes/a.tif.png"
    opened(page, start("segment", "label", folder, "--no-browser"))
    before = page.get_attribute("#canvas", "data-view")
    page.mouse.move(640, 400)
    page.mouse.wheel(0, -600)
    drag(page, (550, 350), (580, 360), button="right")
    page.wait_for_selector(f"#canvas:not([data-view='{before}'])")
    with page.expect_response(lambda answer: "channels=0,2,3" in answer.url and answer.ok):
        page.locator("#channels input").nth(1).uncheck()
    drag(page, (550, 350), (560, 350))
    saved(page)
    painted = np.array(Image.open(file))
    assert (painted[350, 551:560] == 2).all() and painted.sum() < 200
    page.keyboard.press("Control+z")
    page.wait_for_selector("#redo:enabled")
    assert not file.exists()
    page.keyboard.press("Control+Shift+z")
    page.wait_for_selector("#undo:enabled")
    assert np.array_equal(Image.open(file), painted)
    page.shoot("segment-channels")
    page.keyboard.press("?")
    page.shoot("keys")
    assert "Eraser" in page.inner_text("#keys")


def test_a_stroke_outlives_a_killed_server_and_its_tab(page, start, folder_of):
    folder = folder_of(examples("segment")[0][:2])
    server = start("segment", "label", folder, "--no-browser")
    opened(page, server)
    server.kill()
    drag(page, (10, 10), (20, 10))
    page.wait_for_selector("#alert:has-text('server has stopped')")
    assert page.inner_text("#saved") == "1 not saved yet"
    page.shoot("segment-stopped")
    page.on("dialog", lambda dialog: dialog.accept())
    opened(page, start("segment", "label", folder, "--no-browser", port=server.port))
    assert (
        np.array(Image.open(folder / "visionstruct-labels/segment/strokes/00.png.png"))[10, 15] == 2
    )


def test_boxes_are_drawn_mended_and_accepted(page, start, folder_of, tmp_path):
    folder = folder_of(examples("localize", 1)[0][:3])
    fitted("localize").save(tmp_path / "m")
    opened(page, start("localize", "label", folder, "--no-browser", "--model", tmp_path / "m"))
    page.wait_for_selector("#hint:has-text('proposal')")
    page.shoot("localize-proposed")

    def stored(kind):
        saved(page)
        file = folder / f"visionstruct-labels/localize/{kind}/00.png.json"
        return [(one["label"], one["points"]) for one in json.loads(file.read_text())["shapes"]]

    page.keyboard.down("Shift")
    drag(page, (4, 4), (14, 12))
    page.keyboard.up("Shift")
    assert stored("drafts") == [("coin", [[4, 4], [14, 12]])]
    assert not open_data("localize", folder).check(None).samples
    drag(page, (9, 8), (11, 9))
    drag(page, (16, 13), (18, 15))
    page.keyboard.press("2")
    assert stored("drafts") == [("cup", [[6, 5], [18, 15]])]
    page.shoot("localize-mended")
    page.keyboard.press("Delete")
    page.keyboard.press("Enter")
    page.wait_for_selector("#tally:has-text('1 of 3 done')")
    (proposed,) = fitted("localize").predict([folder / "00.png"], threshold="auto")
    assert [label for label, _ in stored("boxes")] == list(proposed.labels)
    page.wait_for_selector("#score:has-text('F1 1.00')")
    page.keyboard.press("x")
    page.wait_for_selector("#tally:has-text('2 of 3 done')")
    counts = [
        len(one.objects.labels) for one in open_data("localize", folder).for_training().samples
    ]
    assert sorted(counts) == [0, len(proposed.labels)]


def test_keys_label_a_grid_and_enter_confirms_the_proposals(page, start, folder_of):
    images, labels = examples("classify")
    folder = folder_of(images[:18])
    opened(page, start("classify", "label", folder, "--no-browser"))
    page.shoot("classify-first")
    names = {"0": "zero", "1": "=1+1", "7": MARKUP}
    for name in names.values():
        page.fill("#new-class", name)
        page.press("#new-class", "Enter")
        page.get_by_title(name, exact=True).wait_for()
    page.keyboard.press("Escape")
    page.uncheck("#learning")
    for label in labels[:9]:
        page.keyboard.press(str(list(names).index(label) + 1))
    saved(page)
    page.check("#learning")
    page.wait_for_selector("#hint:has-text('confirms 9 proposals')")
    assert len(open_data("classify", folder).for_training().samples) == 9
    page.shoot("classify-proposed")
    page.keyboard.press("Enter")
    page.wait_for_selector("#tally:has-text('18 of 18 done')")
    found = [one.label for one in open_data("classify", folder).for_training().samples]
    assert found[:9] == [names[label] for label in labels[:9]]
    assert np.mean([a == names[b] for a, b in zip(found[9:], labels[9:18], strict=True)]) > 0.7
    page.keyboard.press("v")
    page.wait_for_selector("#canvas[data-view]:visible")
