"""Tiny evaluations with known answers. Their names would break a page that took them for markup."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from visionstruct.classify.report import evaluate_labels
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import (
    VOID,
    ClassScores,
    Dataset,
    Detections,
    Objects,
    Sample,
    Unusable,
)
from visionstruct.localize.report import write_localization_report
from visionstruct.report.evaluation import ReportContext, write_report
from visionstruct.segment.reports.figure_report import evaluate_figures
from visionstruct.summary import Certificate, Fit, Training

SCRIPT, MATH, CAT = "</b><script>console.error('\"')</script>", r"_$\x^$", "猫"
FILES = "a10.png", "a9.png", f"{SCRIPT}.png", "=1+1.png"


@pytest.fixture(scope="session")
def names():
    return SimpleNamespace(script=SCRIPT, math=MATH, cat=CAT, files=FILES)


@pytest.fixture(scope="session")
def images():
    return [ImageSource(name, np.full((20, 40, 3), 128, np.uint8), (40, 20)) for name in FILES]


@pytest.fixture(scope="session")
def training():
    history = (
        Certificate(math.inf, 0.0, math.inf, "running", 1, 0.1),
        Certificate(8.0, 2.0, 0.75, "running", 2, 0.2),
        Certificate(4.0, 3.98, 0.005, "converged", 3, 0.3),
    )
    cut_short = Certificate(math.inf, 0.0, math.inf, "max_time", 0, 0.1)
    fits = Fit(MATH, 10, history[-1], history, ((1, 0.5), (10, 0.7))), Fit(CAT, 1, cut_short, ())
    return Training(12, {"solver": "n-slack"}, fits, "AP", 1.0, ("Time ran out.",), data="pets")


@pytest.fixture(scope="session")
def classified(tmp_path_factory, images):
    """The first and the third image are mistakes, and the third is the more confident."""
    samples = tuple(map(Sample, images, [CAT, CAT, MATH, SCRIPT]))
    classes = SCRIPT, MATH, CAT
    unusable = (Unusable("<i>torn.jpg", "is truncated"),)
    dataset = Dataset("classify", SCRIPT, "folders", "test", samples, classes, ("Odd.",), unusable)
    table = np.array([[0, 1, 0.5], [-np.inf, 0, 3], [0, 0, 2], [1, 0, 0]])
    scores = ClassScores(classes, table, (MATH, CAT, CAT, SCRIPT))
    out = tmp_path_factory.mktemp("classify")
    context = ReportContext(None, CAT, "a guess")
    metrics = write_report(out, dataset, context, evaluate_labels(dataset, scores, context))
    return SimpleNamespace(out=out, dataset=dataset, predictions=scores, metrics=metrics)


def left_columns(count):
    mask = np.zeros((20, 40), np.uint8)
    mask[:, :count] = 1
    return SimpleNamespace(read=lambda: mask)


@pytest.fixture(scope="session")
def segmented(tmp_path_factory, images):
    """The IoUs are 1, 0.25, 0.5 and 0."""
    truth = left_columns(20)
    truth.read()[0] = VOID
    samples = tuple(Sample(image, mask=truth) for image in images)
    dataset = Dataset("segment", "shapes", "masks", None, samples, ())
    masks = [left_columns(count) for count in (20, 5, 40, 0)]
    context = ReportContext(None, np.zeros((4, 4)), "a guess")
    out = tmp_path_factory.mktemp("segment")
    evaluation = evaluate_figures(dataset, masks, context, [left_columns(4)] * 4)
    metrics = write_report(out, dataset, context, evaluation)
    return SimpleNamespace(out=out, dataset=dataset, predictions=masks, metrics=metrics)


@pytest.fixture(scope="session")
def localized(tmp_path_factory, images, training):
    """In turn: a hit; a hit, a duplicate and a false box; a hit and a miss; nothing at all."""
    left, right = [0, 0, 10, 10], [20, 5, 40, 20]
    truths = [
        Objects(np.array([left, right]), (CAT, CAT), np.array([False, True])),
        Objects(np.array([left]), (CAT,), np.array([False])),
        Objects(np.array([left, right]), (CAT, SCRIPT), np.array([False, False])),
        Objects(np.zeros((0, 4)), (), np.zeros(0, bool)),
    ]
    found = [
        Detections(np.array([left, right]), (CAT, CAT), np.array([5.0, 4.5])),
        Detections(np.array([left, left, right]), (CAT, CAT, MATH), np.array([4.0, 3.0, 1.0])),
        Detections(np.array([left, right]), (CAT, CAT), np.array([-0.5, -2.0])),
        Detections(np.zeros((0, 4)), (), np.zeros(0)),
    ]
    samples = tuple(Sample(i, objects=truth) for i, truth in zip(images, truths, strict=True))
    dataset = Dataset("localize", "pets", "VOC", "val", samples, (SCRIPT, CAT))
    context = ReportContext(training, {CAT: (0.5, 0, 0.6, 0.1)}, "a guess", ("Two are copies.",))
    out = tmp_path_factory.mktemp("localize")
    metrics = write_localization_report(out, dataset, found, context, lambda *_: np.eye(3) - 0.5)
    return SimpleNamespace(out=out, dataset=dataset, predictions=found, metrics=metrics)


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
