"""The labelling page in Chromium, with real pointer events."""

import json
import zipfile

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt
from server.browsing import add_class, drag, hinted, looked, opened, saved
from tiny_data import examples, fitted

from visionstruct import load
from visionstruct.datasets.loading import open_data

MARKUP = "<img src=x onerror=alert(1)>"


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

    looked(page)
    page.keyboard.press("Enter")
    page.wait_for_selector("#tally:has-text('1 of 4 done')")
    accepted = np.array(Image.open(own / "masks/00.png.png"))
    assert (accepted[strokes > 0] == strokes[strokes > 0]).all()
    assert 2 * np.sum(strokes == 2) < np.sum(accepted == 2) < accepted.size / 2
    hinted(page, "Dab where")
    page.keyboard.press("Enter")
    page.wait_for_selector("#score:has-text('IoU')")

    page.keyboard.press("t")
    page.wait_for_selector("progress")
    page.reload()
    page.wait_for_selector("#report")
    assert load(own / "trained.model").training_.images == 2
    page.click("#run-results")
    assert "labelled 2, predicted 2" in page.wait_for_selector("tfoot").inner_text()
    page.shoot("segment-results")
    page.click("th:has-text('area') button")
    page.click("th:has-text('area') button")
    areas = [int(a.replace(",", "")) for a in page.locator("td:last-child").all_inner_texts()]
    assert areas[:-1] == sorted(areas[:-1], reverse=True) and areas[-1] == sum(areas[:-1])
    assert np.sum(accepted == 2) in areas

    page.click("tbody tr:has-text('00.png')")
    hinted(page, "is done")
    page.keyboard.press("2")
    drag(page, (2, 24))
    page.click("#view-results")  # which brings the table up to date
    page.wait_for_selector("progress")
    with page.expect_download() as download:
        page.click("#download")
    counts = zipfile.ZipFile(download.value.path()).read("counts.csv").decode().splitlines()
    now = np.sum(np.array(Image.open(own / "masks/00.png.png")) == 2)
    assert int(counts[1].split(",")[3]) == now > np.sum(accepted == 2)


def test_a_reports_files_open_from_the_page_after_a_restart(page, start, folder_of):
    images, labels = examples("classify")
    folder = folder_of([np.kron(image, np.ones((40, 40), np.uint8)) for image in images[:4]])
    server = start("classify", "label", folder, "--no-browser")
    server.configure()
    ids = {name: server.add_class(name) for name in set(labels[:4])}
    for image in range(4):
        server.operate("label", image, classes=[[ids[labels[image]]]])
    assert server.run("train")["status"] == "done"
    server.operate("rename", of=1, name="other")
    server.kill()
    opened(page, server := start("classify", "label", folder, "--no-browser"))
    assert "out of date" in page.inner_text("aside")
    page.click("#view-results")
    with page.context.expect_page() as popup:
        page.click("#report")
    report, shared = popup.value, server.call("state")["shared"]
    assert "classify" in report.wait_for_selector(".brand").inner_text()
    report.click("a[href='metrics.json']")
    assert json.loads(report.inner_text("pre"))["task"] == "classify"
    assert report.go_back().ok and report.reload().ok
    with report.expect_download() as download:
        report.click("a[href='results.csv']")
    assert download.value.path().read_text().startswith("image,")
    own = folder / "visionstruct-labels/classify/report/.report-pictures"
    own.mkdir(exist_ok=True)
    Image.new("L", (7, 5)).save(own / "a.png")
    loaded = "src => { const i = new Image(); i.src = src; return i.decode().then(() => i.width) }"
    assert report.evaluate(loaded, f"{shared}/report/.report-pictures/a.png") == 7
    written = "() => fetch('/api/operate', {method: 'POST', body: '{}'}).then(() => 1, () => 0)"
    assert report.evaluate(written) == 0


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
    page.wait_for_selector("#redo:disabled")
    assert np.array_equal(Image.open(file), painted)
    page.shoot("segment-channels")
    page.keyboard.press("?")
    page.shoot("keys")
    assert "Eraser" in page.inner_text("#dialog")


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
    saved(page)
    assert (
        np.array(Image.open(folder / "visionstruct-labels/segment/strokes/00.png.png"))[10, 15] == 2
    )


def test_boxes_are_drawn_mended_and_accepted(page, start, folder_of, tmp_path):
    folder = folder_of(examples("localize", 1)[0][:3])
    fitted("localize").save(tmp_path / "m")
    opened(page, start("localize", "label", folder, "--no-browser", "--model", tmp_path / "m"))
    hinted(page, "proposal")
    page.shoot("localize-proposed")

    def stored(kind):
        saved(page)
        file = folder / f"visionstruct-labels/localize/{kind}/00.png.json"
        return [(one["label"], one["points"]) for one in json.loads(file.read_text())["shapes"]]

    drag(page, (4, 4), (14, 12))
    assert stored("drafts") == [("coin", [[4, 4], [14, 12]])]
    assert not open_data("localize", folder).check(None).samples
    drag(page, (9, 8))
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
    looked(page)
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
        add_class(page, name)
        page.get_by_title(name, exact=True).wait_for()
    page.uncheck("#learning")
    for label in labels[:9]:
        page.keyboard.press(str(list(names).index(label) + 1))
    saved(page)
    page.check("#learning")
    hinted(page, "confirms 9 proposals")
    assert len(open_data("classify", folder).for_training().samples) == 9
    page.shoot("classify-proposed")
    page.keyboard.press("Enter")
    page.wait_for_selector("#tally:has-text('18 of 18 done')")
    found = [one.label for one in open_data("classify", folder).for_training().samples]
    assert found[:9] == [names[label] for label in labels[:9]]
    assert np.mean([a == names[b] for a, b in zip(found[9:], labels[9:18], strict=True)]) > 0.7
    page.keyboard.press("v")
    page.wait_for_selector("#canvas[data-view]:visible")
