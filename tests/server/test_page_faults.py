"""In Chromium: the page saves what the user saw and did, and nothing else."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from server.browsing import add_class, asked, drag, hinted, looked, opened, saved, until
from tiny_data import estimator, examples, fitted

from visionstruct.datasets.loading import open_data


@pytest.fixture
def proposing(page, start, folder_of, tmp_path):
    """Opens the page on some images, with a model that proposes from the start."""

    def run(task, images, model=None):
        folder = folder_of(images)
        (model or fitted(task)).save(tmp_path / "m")
        server = start(task, "label", folder, "--no-browser", "--model", tmp_path / "m")
        opened(page, server)
        return server, folder

    return run


def on_screen(page, *statuses):
    shown = asked(page, "page.stage.boxes")
    return sorted(one["box"] for one in shown if one["status"] in statuses)


def stored(page, folder, kind="boxes", image="00.png"):
    saved(page)
    file = folder / f"visionstruct-labels/localize/{kind}/{image}.json"
    shapes = json.loads(file.read_text())["shapes"]
    return sorted(np.ravel(one["points"]).tolist() for one in shapes), [s["label"] for s in shapes]


def refit(page, server):
    """Has a newer model land, from images that are labelled elsewhere."""
    before = server.call("state")["model"]
    server.configure(learning=True)
    for image in range(2, 6):
        (shown,) = server.call("proposals", images=[server.name(image)])
        server.operate("accept", image, ids=[one["id"] for one in shown["items"]], proposal=shown)
    until(page, f"page.state.model !== '{before}'")


def test_deleted_proposals_stay_deleted_and_a_refit_moves_nothing(page, proposing):
    server, folder = proposing("localize", examples("localize", 1)[0][:6])
    hinted(page, "dashed")
    proposed = on_screen(page, "proposed")
    page.keyboard.press("Tab")
    page.keyboard.press("Delete")
    assert len(left := on_screen(page, "proposed")) == len(proposed) - 1
    saved(page)
    page.reload()
    looked(page)
    assert on_screen(page, "proposed") == left

    page.keyboard.press("Control+z")
    until(page, f"page.stage.boxes.length === {len(proposed)}")
    assert on_screen(page, "proposed") == proposed and asked(page, "page.image") == "00.png"
    for _ in proposed:
        page.keyboard.press("Tab")
        page.keyboard.press("Delete")
    drag(page, (2, 2), (9, 9))
    drag(page, (12, 2), (19, 9), meanwhile=lambda: refit(page, server))
    drag(page, (22, 2), (29, 9))
    page.wait_for_selector("#renew")
    drawn = [[x, 2, x + 7, 9] for x in (2, 12, 22)]
    assert on_screen(page, "kept", "proposed") == drawn
    page.keyboard.press("Enter")
    assert stored(page, folder)[0] == drawn


def test_a_hidden_or_a_brand_new_proposal_is_not_saved(page, proposing):
    _, folder = proposing("localize", examples("localize", 1)[0][:1] * 3)
    hinted(page, "dashed")
    page.keyboard.press("h")
    page.keyboard.press(".")
    hinted(page, "dashed")
    assert not asked(page, "page.stage.hidden")
    asked(page, "page.act(() => (page.turn(1), page.render(), (page.stage.hidden = true)))")
    hinted(page, "dashed")
    page.keyboard.press("Enter")
    assert "had not seen" in page.inner_text("#alert")
    asked(page, "page.act(() => (page.turn(-1), page.render(), page.accept()))")
    saved(page)
    assert not (folder / "visionstruct-labels/localize/boxes").exists()
    looked(page)
    proposed = on_screen(page, "proposed")
    page.keyboard.press("Enter")
    assert stored(page, folder, image="01.png")[0] == proposed


def test_each_drag_is_a_new_box_of_the_class_that_is_chosen(page, start, folder_of):
    folder = folder_of(examples("localize")[0][:2])
    opened(page, start("localize", "label", folder, "--no-browser"))
    drag(page, (10, 10), (20, 20))
    add_class(page, "cup")
    drag(page, (20.3, 15), (30, 25))
    page.keyboard.press("1")
    drag(page, (12, 12), (18, 18))
    boxes = [[10, 10, 20, 20], [12, 12, 18, 18], [20, 15, 30, 25]]
    assert stored(page, folder, "drafts") == (boxes, ["object", "cup", "object"])

    asks = []
    page.on("dialog", lambda dialog: (asks.append(dialog.message), dialog.dismiss()))
    add_class(page, "Cup")
    assert "cup" in asks[0] and page.locator("#classes li").count() == 2
    page.click("[aria-label='Edit cup']")
    page.fill("#class-name", "mug")
    page.shoot("localize-class")
    page.press("#class-name", "Enter")
    assert stored(page, folder, "drafts")[1] == ["object", "mug", "object"]
    page.click("[aria-label='Edit object']")
    page.click("text=Merge into this")
    assert stored(page, folder, "drafts")[1] == ["mug"] * 3
    for _ in range(3):
        page.keyboard.press("Control+z")
    assert stored(page, folder, "drafts")[1] == ["object", "cup"]

    page.click("#view-review")
    page.select_option("#reviewed", label="cup")
    hinted(page, "1 to 1 of 1")
    page.keyboard.press("1")
    assert stored(page, folder, "drafts")[1] == ["object", "object"]


@pytest.mark.parametrize("obstacle", ["refit", "full disk"])
def test_enter_straight_after_a_dab_accepts(obstacle, page, proposing):
    server, folder = proposing("segment", examples("segment", 1)[0][:6])
    own = folder / "visionstruct-labels/segment"
    hinted(page, "Dab where")
    if obstacle == "refit":
        refit(page, server)
    else:
        (own / "strokes/00.png.png").mkdir(parents=True)
    page.keyboard.press("1")
    drag(page, (3, 3))
    page.keyboard.press("Enter")
    if obstacle == "full disk":
        page.wait_for_selector("#alert:has-text('kept in this browser')")
        (own / "strokes/00.png.png").rmdir()
    saved(page)
    mask = np.array(Image.open(own / "masks/00.png.png"))
    (expected,) = fitted("segment").predict([folder / "00.png"])
    assert np.array_equal(mask == 2, expected)
    assert np.array(Image.open(own / "strokes/00.png.png"))[3, 3] == 1


def labels_in(page, folder):
    saved(page)
    file = folder / "visionstruct-labels/classify/labels.csv"
    return dict(line.split(",") for line in file.read_text().replace("'", "").splitlines()[1:])


def titles(page):
    return [card.get_attribute("title") for card in page.locator("#grid figure").all()]


def test_enter_confirms_the_cards_in_view_and_undo_returns_to_them(page, proposing):
    images = examples("classify", 1)[0]
    server, folder = proposing("classify", [*images, *images])
    first = titles(page)
    hinted(page, f"confirms {len(first)} proposals")
    boxes = [card.bounding_box() for card in page.locator("#grid figure").all()]
    assert len(first) > 9 and max(box["y"] + box["height"] for box in boxes) < 800
    page.keyboard.press("v")
    looked(page)
    assert page.inner_text("#large").split() == ["00.png", page.inner_text("#grid figcaption")]
    page.keyboard.press("Enter")
    assert list(labels_in(page, folder)) == first[:1]
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    assert list(labels_in(page, folder)) == first and not set(titles(page)) & set(first)

    page.keyboard.press("Control+z")
    page.wait_for_selector("#alert:has-text('Undid')")
    assert titles(page) == first and len(labels_in(page, folder)) == 1
    page.fill("#search", "3")
    assert titles(page) == page.locator("#rows li").all_inner_texts() and "13.png" in titles(page)
    page.fill("#search", "")
    page.select_option("#filter", "d")
    assert titles(page) == first[:1]

    page.select_option("#filter", "n")
    hinted(page, f"confirms {len(first)} proposals")
    captions = page.locator("#grid figcaption").all_inner_texts()
    for image in range(30, 40):  # wrongly, so that the next model differs
        server.operate("label", image, classes=[[1 + image % 2]])
    server.configure(learning=True)
    page.wait_for_selector("#step:text-is('Newer proposals are ready')")
    assert page.locator("#grid figcaption").all_inner_texts() == captions
    page.click("#renew")
    page.wait_for_selector("#step:text-is('Up to date')")
    hinted(page, f"confirms {len(first)} proposals")
    assert page.locator("#grid figcaption").all_inner_texts() != captions


def test_a_tags_key_sets_a_tag_that_is_proposed_and_every_tag_shows(page, proposing):
    images, labels = examples("classify")
    names = [f"a rather long tag {name}" for name in "017"]
    model = estimator("classify", tags=True).fit(images, [[names["017".index(a)]] for a in labels])
    _, folder = proposing("classify", images[:20], model)
    hinted(page, "proposals")
    place = names.index(page.inner_text("#grid figcaption").removesuffix("?"))
    page.keyboard.press(str(place + 1))
    assert labels_in(page, folder) == {"00.png": names[place]}
    for other in {0, 1, 2} - {place}:
        page.keyboard.press(str(other + 1))
    assert page.inner_text("#grid figcaption").count("tag") == 3
    card, caption = (page.locator(f"#grid {tag}").first for tag in ("figure", "figcaption"))
    bottoms = [one.bounding_box()["y"] + one.bounding_box()["height"] for one in (caption, card)]
    assert bottoms[0] <= bottoms[1] and caption.evaluate("e => e.scrollWidth <= e.clientWidth")
    page.shoot("classify-tags")
    page.keyboard.press(str(place + 1))
    assert names[place] not in labels_in(page, folder)["00.png"]


def test_the_page_notices_an_image_that_is_replaced_or_renamed(page, start, folder_of):
    folder = folder_of(examples("segment")[0][:3])
    opened(page, start("segment", "label", folder, "--no-browser"))
    drag(page, (10, 10))
    saved(page)
    shutil.copy(folder / "02.png", folder / "00.png")
    hinted(page, "was replaced on disk")
    page.shoot("segment-replaced")
    page.click("#keep")
    saved(page)
    (folder / "00.png").rename(folder / "a.png")
    page.wait_for_selector("#alert:has-text('renamed')")
    assert page.locator("#rows li.s").all_inner_texts() == ["a.png"]
    assert [one.name for one in open_data("segment", folder).for_training().images] == ["a.png"]
