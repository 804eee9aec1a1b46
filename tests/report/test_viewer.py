"""The viewer that enlarges a card, driven in headless Chromium."""

import numpy as np
import pytest
from mask_gallery import ABOUT, write_mask_gallery
from PIL import Image

from visionstruct.datasets.images.source import ImageSource
from visionstruct.report import gallery, originals
from visionstruct.segment.segmentation import Packed


def test_enlarging_by_click_and_by_keyboard(visit, shown, segmented, names):
    page = visit(segmented.out / "report.html")
    assert shown() == [3, 1, 2, 0]
    thumbnail = page.locator("#cards .picture").first
    thumbnail.click()
    width = page.locator("#viewer .picture").first.bounding_box()["width"]
    assert width > 2 * thumbnail.bounding_box()["width"]
    titles = page.locator("#viewer .title").all_text_contents()
    assert titles == ["Image", "Truth", "Prediction", "Errors", "No pairwise terms"]
    page.keyboard.press("ArrowRight")
    assert page.text_content("#viewer .name") == names.files[1]
    page.keyboard.press("Escape")
    page.wait_for_selector("#cards li:nth-child(2) button:focus")
    assert page.is_hidden("#viewer")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.text_content("#viewer .name") == names.files[2]


def test_the_viewer_keeps_its_buttons_still_and_zooms_to_full_size(visit, crowded):
    page = visit(crowded)
    page.locator("#cards .views").first.click()
    button = page.locator("#next").bounding_box()
    page.click("#next")
    assert page.locator("#next").bounding_box() == button
    close = page.get_by_role("button", name="Close").bounding_box()
    assert close["x"] + close["width"] <= 360
    page.click("#previous")
    page.locator("#enlarged .picture").click()
    assert page.locator("#enlarged [data-class=cat]").first.bounding_box()[
        "width"
    ] == pytest.approx(30, abs=1.5)
    assert page.evaluate("document.querySelector('#enlarged .photo').naturalWidth") == 1200


def test_the_viewer_reaches_the_left_edge_pans_and_closes_on_back(visit, crowded):
    page = visit(crowded)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.locator("#cards .views").first.click()
    legend, frame = (page.locator(f"#viewer {a}").bounding_box() for a in (".legend", ".frame"))
    assert legend["y"] + legend["height"] <= 800

    def hidden_left():
        return frame["x"] - page.locator("#enlarged .picture").bounding_box()["x"]

    page.mouse.click(frame["x"] + 5, frame["y"] + 100)
    assert hidden_left() == pytest.approx(0, abs=1)
    page.keyboard.press("ArrowRight")
    assert (hidden_left(), page.inner_text("#place")[:2]) == (pytest.approx(80, abs=1), "1 ")
    page.mouse.move(640, 300)
    page.mouse.down()
    page.mouse.move(540, 300, steps=4)
    page.mouse.up()
    assert hidden_left() == pytest.approx(180, abs=2)
    page.evaluate("history.back()")
    page.wait_for_selector("#viewer", state="hidden")


def open_viewer(page, cards="#cards"):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.locator(f"{cards} .views").first.click()
    return page.locator("#viewer .frame").first.bounding_box()


def test_plus_keeps_the_clicked_point_still(visit, crowded):
    page = visit(crowded)
    frame = open_viewer(page)
    assert frame["height"] > 650
    x, y = frame["x"] + frame["width"] / 2 - 300, frame["y"] + 200

    def under_pointer():
        box = page.locator("#enlarged .picture").bounding_box()
        return [(x - box["x"]) / box["width"], (y - box["y"]) / box["height"]]

    before, width = under_pointer(), page.locator("#enlarged .picture").bounding_box()["width"]
    page.mouse.click(x, y)
    page.keyboard.press("+")
    page.keyboard.press("+")
    assert page.locator("#enlarged .picture").bounding_box()["width"] > 7.9 * width
    assert under_pointer() == pytest.approx(before, abs=0.002)


def test_a_zoom_shows_a_shrunk_image_in_its_own_pixels(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "LARGE_PIXELS", 100_000)
    mask = (np.indices((900, 1500)).sum(axis=0) % 2).astype(np.uint8)
    image = ImageSource("fine.png", mask * np.uint8(255), (1500, 900))
    write_mask_gallery(tmp_path, [image], [Packed(mask)], ABOUT)
    page = visit(tmp_path / "gallery.html")
    open_viewer(page)
    widths = "[...enlarged.querySelectorAll('img')].map(i => i.naturalWidth)"
    page.wait_for_function(f"() => {widths}.every(width => width == 1500)")
    assert (len(page.evaluate(widths)), "copy" in page.inner_text("#scale")) == (3, False)
    monkeypatch.setattr(originals, "MOST_PIXELS", 0)
    write_mask_gallery(tmp_path, [image], [Packed(mask)], ABOUT)
    open_viewer(visit(tmp_path / "gallery.html"))
    assert "from a copy at 27%" in page.inner_text("#scale")


def test_an_oddity_is_marked_where_it_is(visit, command, tmp_path):
    Image.new("L", (100, 100)).save(tmp_path / "a.png")
    rows = "image,label,xmin,ymin,xmax,ymax", "a.png,cat,5,5,40,40", "a.png,cat,71,21,72,22"
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    assert command("localize", "inspect", tmp_path, "--out", tmp_path).status == 0
    page = visit(tmp_path / "inspect.html")
    open_viewer(page)
    picture, spot = (page.locator(f"#enlarged {a}").bounding_box() for a in (".picture", ".spot"))
    middle = [spot[a] + spot[b] / 2 - picture[a] for a, b in (("x", "width"), ("y", "height"))]
    assert np.divide(middle, picture["width"]) == pytest.approx([0.71, 0.21], abs=0.01)
