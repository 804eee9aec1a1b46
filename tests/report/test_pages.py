"""The pages, driven in headless Chromium."""

import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from frozen_models import FOLDER
from PIL import Image
from segment_scenes import cells

from visionstruct.classify.report import evaluate_labels, write_classification_gallery
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.inspection import Inspection
from visionstruct.datasets.predictions.masks import write_masks
from visionstruct.datasets.records import Dataset, Detections, Objects, Sample
from visionstruct.localize.gallery import write_localization_gallery
from visionstruct.localize.report import write_localization_report
from visionstruct.metrics.detection import box_overlaps
from visionstruct.report import gallery, originals
from visionstruct.report.evaluation import ReportContext, write_report
from visionstruct.report.inspection import write_inspection_page
from visionstruct.segment.reports.gallery import Summary, write_segmentation_gallery
from visionstruct.segment.segmentation import Packed, Segmentation
from visionstruct.summary import Doubt

ABOUT = gallery.Predicted("classify", "pets.model", {"Predictions": "results.csv"})


def write_box_gallery(out, images, found, about):
    thresholds = {label: 0 for one in found for label in one.labels}
    write_localization_gallery(out, images, found, thresholds, about)


def write_mask_gallery(out, images, masks, about):
    """As `predict` does, from the files that it has written."""
    folders = [write_masks(out / str(n), images[:1], [mask.read()]) for n, mask in enumerate(masks)]
    summaries = [
        Summary.of(next(folder.iterdir()), Segmentation(Packed(mask.read())), 2)
        for folder, mask in zip(folders, masks, strict=True)
    ]
    write_segmentation_gallery(out, images, summaries, {}, about)


GALLERY_WRITERS = {
    "classified": write_classification_gallery,
    "segmented": write_mask_gallery,
    "localized": write_box_gallery,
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
    """Open a page on a phone's screen. Any console message, error or request fails the test,
    but for the full-size pictures beside the page."""
    events, opened = [], []
    listeners = {
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(str(error)),
        "request": lambda request: "-pictures/" in request.url or events.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(path):
        opened.append(path.as_uri())
        tab.goto("about:blank")
        tab.set_viewport_size({"width": 360, "height": 740})  # a test may have widened it
        tab.goto(path.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        assert tab.evaluate("document.scripts.length") == 1
        decode = "Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode())))"
        tab.evaluate(decode)
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert set(events) == set(opened)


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
    assert shown() == [0, 1]
    assert page.locator("label:has(#class)").inner_text().startswith("True class")
    page.select_option("#outcome", "wrong")
    assert shown() == [0]
    page.select_option("#class", "")
    page.select_option("#other", names.cat)
    assert shown() == [2]
    page.select_option("#other", "")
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
    [("classified", [0, 3, 2, 1]), ("segmented", [3, 1, 0, 2]), ("localized", [2, 1, 0, 3])],
)
def test_prediction_galleries(task, order, visit, shown, images, request, tmp_path):
    GALLERY_WRITERS[task](tmp_path, images, request.getfixturevalue(task).predictions, ABOUT)
    assert "By pets.model" in visit(tmp_path / "gallery.html").inner_text("header")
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


def test_a_confusion_cell_leads_to_its_images_and_back_restores_the_filter(
    visit, shown, classified, names
):
    page = visit(classified.out / "report.html")
    page.locator(".matrix tbody tr").nth(1).locator("td a").click()
    page.wait_for_function("location.hash && document.querySelectorAll('#cards li').length == 1")
    assert shown() == [2]
    assert (page.input_value("#class"), page.input_value("#other")) == (names.math, names.cat)
    page.goto("about:blank")
    page.go_back()
    assert shown() == [2]


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """In the first image, twelve small cats adjoin and a dog is missed; in the second, two dogs."""
    cats = np.array([[300 + 30 * n, 400, 330 + 30 * n, 430] for n in range(12)])
    dogs = np.array([[10, 10, 200, 200], [500, 10, 700, 200]])
    truths = [
        Objects(np.vstack([cats, dogs[:1]]), ("cat",) * 12 + ("dog",), np.zeros(13, bool)),
        Objects(dogs, ("dog", "dog"), np.zeros(2, bool)),
    ]
    boxes = np.vstack([cats[:9], cats[:3] + 200])
    scores = np.array([0.9] * 8 + [0.549, 0.54, 0.3, 0.2])
    found = [
        Detections(boxes, ("cat",) * 12, scores),
        Detections(np.zeros((0, 4)), (), np.zeros(0)),
    ]
    images = [ImageSource(f"{n}.png", np.zeros((900, 1200), np.uint8), (1200, 900)) for n in "ab"]
    samples = tuple(Sample(i, objects=truth) for i, truth in zip(images, truths, strict=True))
    dataset = Dataset("localize", "pets", "VOC", None, samples, ("cat", "dog"))
    out = tmp_path_factory.mktemp("crowded")
    write_localization_report(out, dataset, found, ReportContext(None, {}, "", model="my pets"))
    return out / "report.html"


def test_a_class_picks_its_boxes_and_its_own_order(visit, crowded):
    page = visit(crowded)
    assert page.locator("#cards .name").all_text_contents() == ["a.png", "b.png"]
    page.select_option("#class", "dog")
    assert page.locator("#cards .name").all_text_contents() == ["b.png", "a.png"]
    assert page.locator("#cards .verdict").all_text_contents() == ["dog: 2 misses", "dog: 1 miss"]
    assert page.locator("#cards .box:visible").count() == 3


def test_captions_never_cover_each_other(visit, crowded):
    page = visit(crowded)
    page.wait_for_selector("#cards b.placed")
    places = [caption.bounding_box() for caption in page.locator("#cards b:visible").all()]
    boxes = np.array([[p["x"], p["y"], p["x"] + p["width"], p["y"] + p["height"]] for p in places])
    assert len(boxes) > 3
    assert (box_overlaps(boxes, boxes) - np.eye(len(boxes))).max() < 0.01


def test_a_wanted_precision_gives_a_threshold_that_loses_no_hit(visit, crowded):
    page = visit(crowded)
    cats = page.locator("#thresholds tr", has_text="cat").locator("output")
    rates = ["100.0% (9 of 9)", "66.3% to 100.0%", "75.0% (9 of 12)", "42.8% to 94.5%"]
    assert cats.all_text_contents() == ["too few boxes to tell", *rates, ""]
    page.fill("#wanted", "70")
    assert cats.all_text_contents() == ["0.549", *rates, "--threshold 0.549"]
    page.fill("#wanted", "90")
    assert "localize predict 'my pets' IMAGES" in page.inner_text("#thresholds")
    page.select_option("#measure", "recall")
    assert cats.first.text_content() == "not reached"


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


@pytest.fixture
def long_gallery(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_CARDS", 60)
    pixels = np.zeros((4, 4), np.uint8)
    images = [ImageSource(f"day {n % 3}/my cat {n}.png", pixels, (4, 4)) for n in range(10_000)]
    cards = [gallery.Card(image, verdict=f"answer {n}") for n, image in enumerate(images)]
    gallery.write_gallery(tmp_path, ABOUT, gallery.build_gallery(cards, gallery.WORST_FIRST))
    return tmp_path / "gallery.html"


def test_search_finds_any_of_ten_thousand_images_however_it_is_typed(visit, long_gallery):
    page = visit(long_gallery)
    for typed in (
        " my cat 9999.png ",
        "cat 9999",
        r"C:\photos\day 0\my cat 9999.png",
        "day 0/my cat 9999",
    ):
        page.fill("#search", typed)
        assert page.locator("#cards .verdict").all_text_contents() == ["answer 9999"]


def test_filtering_far_down_the_page_shows_the_results(visit, long_gallery):
    page = visit(long_gallery)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.evaluate("search.value = 'day'; controls.dispatchEvent(new Event('input'))")
    assert 0 <= page.locator("#cards li").first.bounding_box()["y"] < 740


def test_an_oddity_leads_to_all_its_images(visit, shown, localized, names, tmp_path):
    found = "localize", "pets", "VOC", (localized.dataset,), None, (), (), {}, {}, "", ""
    write_inspection_page(tmp_path, Inspection(*found, {"tiny boxes": names.files[1:3]}))
    page = visit(tmp_path / "inspect.html")
    page.click("#oddities summary a")
    page.wait_for_function("other.value")
    assert shown() == [1, 2]
    page.locator("#oddities li a").last.click()
    page.wait_for_function("search.value")
    assert shown() == [2]


def test_a_report_opens_in_words_and_shows_doubted_labels(visit, classified, images, tmp_path):
    doubts = [
        Doubt("a10.png", images[0].digest, 1, "looks like a dog"),
        Doubt("gone", "", 1, "odd"),
    ]
    context = ReportContext(None, "nothing", "", doubts=doubts, doubted=classified.dataset.samples)
    evaluation = evaluate_labels(classified.dataset, classified.predictions, context)
    write_report(tmp_path, classified.dataset, context, evaluation)
    page = visit(tmp_path / "report.html")
    assert page.inner_text("#opening").startswith("The accuracy is 50.0%, which is ")
    assert page.locator("#doubts .verdict").all_text_contents() == ["looks like a dog", "odd"]
    page.click("#doubts .views")
    assert page.text_content("#place") == "1 of 1"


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


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    """In a, a cat is found and a dog has a loose box. In b, a cat is taken for a dog, a dog is
    found twice, a box lies on the background and a cat is missed."""
    boxes = np.array([[0, 0, 20, 20], [30, 0, 50, 20], [60, 0, 80, 20], [0, 30, 20, 50]])
    truths = [
        Objects(boxes[:2], ("cat", "dog"), np.zeros(2, bool)),
        Objects(boxes[:3], ("cat", "dog", "cat"), np.zeros(3, bool)),
    ]
    found = [
        Detections(np.array([boxes[0], [30, 0, 38, 20]]), ("cat", "dog"), np.ones(2)),
        Detections(boxes[[1, 0, 1, 3]], ("dog",) * 4, np.array([4, 3, 2, 1])),
    ]
    images = [ImageSource(f"{n}.png", np.zeros((60, 90), np.uint8), (90, 60)) for n in "ab"]
    samples = tuple(Sample(i, objects=truth) for i, truth in zip(images, truths, strict=True))
    dataset = Dataset("localize", "pets", "VOC", None, samples, ("cat", "dog"))
    out, cuts = tmp_path_factory.mktemp("mistaken"), {"cat": 0, "dog": 0}
    context = ReportContext(None, {}, "")
    metrics = write_localization_report(out, dataset, found, context, lambda *_: np.eye(3), cuts)
    assert metrics["mistakes"] == dict.fromkeys(MISTAKES, 1)
    assert (metrics["misses"], metrics["false_positives_per_image"]) == (3, 2)
    return out / "report.html"


MISTAKES = {"loose box": "a", "wrong class": "b", "duplicate": "b", "background": "b", "miss": "b"}


def test_each_kind_of_mistake_leads_to_its_images(visit, mistaken):
    page = visit(mistaken)
    links = (
        page.locator(".table", has_text="Kinds of mistakes").locator("tbody tr").first.locator("a")
    )
    for link, (kind, name) in zip(links.all(), MISTAKES.items(), strict=True):
        link.click()
        page.wait_for_function("kind => outcome.value == kind", arg=kind)
        assert page.locator("#cards .name").all_text_contents() == [f"{name}.png"]
    page.select_option("#outcome", "loose box")
    assert page.inner_text("#cards .verdict") == "1 hit, 1 loose box"


def test_a_class_has_its_own_mark_iou_and_heat_map(visit, mistaken):
    page = visit(mistaken)
    card = page.locator(".card[data-name='a.png']")
    for label, mark, iou in ("cat", "right", "100.0%"), ("dog", "wrong", "40.0%"):
        page.select_option("#class", label)
        assert card.locator(".verdict").get_attribute("class") == f"verdict {mark}"
        assert card.locator(".detail").inner_text() == f"top box's IoU {iou}"
        assert card.locator(".title:visible").all_text_contents() == [
            "Boxes",
            f"Response to {label}",
        ]


def test_an_objects_report_counts_each_image_and_links_its_tables(visit, command, tmp_path):
    for n, (image, mask) in enumerate(zip(*cells(1, 3), strict=True)):
        for folder, pixels in ("images", image), ("masks", mask * (mask > 2 * n)):
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / f"data/{folder}/{n}.png")
    line = FOLDER / "segment-tiles-2.model", tmp_path / "data", "--objects", "--out", tmp_path
    assert command("segment", "evaluate", *line).status == 0
    page = visit(tmp_path / "report.html")
    counts = [re.findall(r"\d+", a) for a in page.locator("#cards .verdict").all_text_contents()]
    errors = [abs(int(found) - int(true)) for found, true in counts]
    assert errors == sorted(errors, reverse=True) != errors[::-1]
    assert "pixels across" in page.locator("#cards .detail").first.inner_text()
    assert page.locator("#cards .title").all_text_contents()[1:3] == [
        "True objects",
        "Found objects",
    ]
    assert page.locator("header a[href='objects.csv'], header a[href='counts.csv']").count() == 2
    assert page.locator("main > section").last.get_attribute("id") == "training"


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
