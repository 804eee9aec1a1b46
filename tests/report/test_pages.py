"""The pages, driven in headless Chromium."""

import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from frozen_models import FOLDER
from mask_gallery import ABOUT, write_mask_gallery
from PIL import Image
from segment_scenes import cells

from visionstruct.classify.report import evaluate_labels, write_classification_gallery
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.inspection import Inspection
from visionstruct.datasets.records import Dataset, Detections, Objects, Sample
from visionstruct.localize.gallery import write_localization_gallery
from visionstruct.localize.report import write_localization_report
from visionstruct.metrics.detection import box_overlaps
from visionstruct.report import gallery
from visionstruct.report.evaluation import ReportContext, write_report
from visionstruct.report.inspection import write_inspection_page
from visionstruct.summary import Doubt


def write_box_gallery(out, images, found, about):
    thresholds = {label: 0 for one in found for label in one.labels}
    write_localization_gallery(out, images, found, thresholds, about)


GALLERY_WRITERS = {
    "classified": write_classification_gallery,
    "segmented": write_mask_gallery,
    "localized": write_box_gallery,
}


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
    page.wait_for_function(
        "() => location.hash && document.querySelectorAll('#cards li').length == 1"
    )
    assert shown() == [2]
    assert (page.input_value("#class"), page.input_value("#other")) == (names.math, names.cat)
    page.goto("about:blank")
    page.go_back()
    assert shown() == [2]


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
    # A function, since Playwright polls a bare expression with eval, which the page forbids.
    page.wait_for_function("() => other.value")
    assert shown() == [1, 2]
    page.locator("#oddities li a").last.click()
    page.wait_for_function("() => search.value")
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
