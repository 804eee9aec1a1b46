"""The pages, driven in headless Chromium."""

import base64
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from visionstruct.classify.report import write_classification_gallery
from visionstruct.datasets.inspection import Inspection
from visionstruct.datasets.predictions.masks import write_masks
from visionstruct.localize.report import write_localization_gallery
from visionstruct.report.inspection import write_inspection_page
from visionstruct.segment.gallery import Summary, write_segmentation_gallery
from visionstruct.segment.segmentation import Packed, Segmentation


def write_mask_gallery(out, images, masks):
    """As `predict` does, from the files that it has written."""
    folders = [write_masks(out / str(n), images[:1], [mask.read()]) for n, mask in enumerate(masks)]
    summaries = [
        Summary.of(next(folder.iterdir()), Segmentation(Packed(mask.read())), 2)
        for folder, mask in zip(folders, masks, strict=True)
    ]
    write_segmentation_gallery(out, images, summaries, {})


GALLERY_WRITERS = {
    "classified": write_classification_gallery,
    "segmented": write_mask_gallery,
    "localized": write_localization_gallery,
}


@pytest.fixture(scope="module")
def tab(require):
    chromium = require(program="chromium")
    with require("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_page(viewport={"width": 360, "height": 740}, offline=True)
        browser.close()


@pytest.fixture
def visit(tab):
    """Open a page on a phone's screen. Any console message, error or request fails the test."""
    events, opened = [], []
    listeners = {
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(str(error)),
        "request": lambda request: events.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(path):
        opened.append(path.as_uri())
        tab.goto(path.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        assert tab.evaluate("document.scripts.length") == 1
        decode = "Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode())))"
        tab.evaluate(decode)
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert events == opened


@pytest.fixture
def shown(tab, names):
    """The cards on the page, as indices of the images."""
    return lambda: list(map(names.files.index, tab.locator("#cards .name").all_text_contents()))


def test_sorting(visit, shown, classified):
    page = visit(classified.out / "report.html")
    assert shown() == [2, 0, 3, 1]
    page.select_option("#order", label="Best first")
    assert shown() == [1, 3, 0, 2]
    page.select_option("#order", label="By name")
    assert shown()[-2:] == [1, 0]  # a9 before a10


def test_filtering(visit, shown, classified, names):
    page = visit(classified.out / "report.html")
    page.select_option("#class", names.cat)
    assert shown() == [2, 0, 1]
    page.select_option("#outcome", "wrong")
    assert shown() == [2, 0]
    page.fill("#search", "A10")
    assert shown() == [0]
    assert page.text_content("#count") == "1 of 4 shown"


def test_a_class_and_an_outcome_must_belong_to_one_box(visit, shown, localized, names):
    page = visit(localized.out / "report.html")
    assert shown() == [1, 2, 0, 3]
    page.select_option("#outcome", "miss")
    page.select_option("#class", names.script)
    assert shown() == [2]
    page.select_option("#class", names.cat)
    assert shown() == []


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


def test_boxes_lie_where_their_coordinates_say(visit, localized):
    card = visit(localized.out / "report.html").locator(".card").nth(1)
    picture = card.locator(".picture").first.bounding_box()
    miss = card.locator(".box[title=miss]").bounding_box()
    scale = picture["width"] / 40
    placed = [miss["x"] - picture["x"], miss["y"] - picture["y"], miss["width"], miss["height"]]
    assert [length / scale for length in placed] == pytest.approx([20, 5, 20, 15], abs=0.1)


def test_a_report_says_what_the_reader_should_know(visit, classified, localized):
    text = visit(classified.out / "report.html").inner_text("#summary")
    for expected in "95% interval", "no better than", "<i>torn.jpg: is truncated", "Odd.":
        assert expected in text
    text = visit(localized.out / "report.html").inner_text("main")
    for expected in "12 images of pets", "Time ran out.", "Two are copies.", "0.5%", "time limit":
        assert expected in text
    assert "no better than" not in text


def test_names_stay_text(visit, classified, names):
    page = visit(classified.out / "report.html")
    assert page.text_content("h1") == f"Results on {names.script}"
    classes = page.locator("tbody th").all_text_contents()
    assert set(classes) == {names.script, names.math, names.cat}
    for plot in page.locator(".plot img").all():
        svg = ElementTree.fromstring(base64.b64decode(plot.get_attribute("src").split(",")[1]))
        assert {names.math, names.cat} <= set(svg.itertext())


@pytest.mark.parametrize(
    ("task", "order"),
    [("classified", [0, 3, 2, 1]), ("segmented", [3, 1, 0, 2]), ("localized", [3, 2, 1, 0])],
)
def test_prediction_galleries(task, order, visit, shown, images, request, tmp_path):
    GALLERY_WRITERS[task](tmp_path, images, request.getfixturevalue(task).predictions)
    visit(tmp_path / "gallery.html")
    assert shown() == order


@pytest.mark.parametrize("task", GALLERY_WRITERS)
def test_inspection_shows_each_image_once(task, visit, shown, request, tmp_path):
    data = request.getfixturevalue(task).dataset
    splits = replace(data, split="train"), replace(data, split="test", samples=data.samples[:2])
    shared = {("train", "test"): 2}
    found = data.task, data.name, "VOC", splits, None, (), (), shared, {}
    inspection = Inspection(*found, channels="3 (RGB), 8 bits", range="0 to 255")
    write_inspection_page(tmp_path, inspection)
    page = visit(tmp_path / "inspect.html")
    assert shown() == [0, 1, 2, 3]
    assert "train and test share 2 files" in page.inner_text("#summary")
    page.select_option("#outcome", "test")
    assert shown() == [0, 1]
