"""From clicks on objects to a total with an interval, in Chromium."""

import json

import pytest
from segment_scenes import dotted_cells
from server.browsing import asked, drag, hinted, looked, opened, saved, until


def test_from_clicks_to_a_total(page, start, folder_of):
    images, points = dotted_cells(0, 9)
    server = start("localize", "label", folder := folder_of(images), "--no-browser")
    opened(page, server)
    hinted(page, "press P")
    page.keyboard.press("p")

    def stored(kind, name):
        saved(page)
        file = folder / f"visionstruct-labels/localize/{kind}/{name}.json"
        return sorted(one["points"][0] for one in json.loads(file.read_text())["shapes"])

    def click_every_object(done):
        name = asked(page, "page.image")
        for point in points[int(name[:2])]:
            drag(page, point)
        page.shoot("points-clicked")
        page.keyboard.press("Enter")
        page.wait_for_selector(f"#tally:has-text('{done} of 9 done')")
        assert stored("boxes", name) == sorted(points[int(name[:2])].tolist())
        looked(page)

    drag(page, (4, 4))
    drag(page, (4, 4), (90, 68))
    assert stored("drafts", "00.png") == [[90, 68]]
    drag(page, (90, 68))
    click_every_object(1)
    click_every_object(2)
    until(page, "page.state.model && !page.state.step")
    page.keyboard.press("u")
    hinted(page, "rings are proposals")
    page.shoot("points-proposed")

    page.click("#view-results")
    page.click("#run-results")
    page.click("#check:enabled")
    for checked in range(1, 5):
        hinted(page, "Drawn at random")
        name, (first, *others) = asked(page, "[page.image, page.stage.boxes]")
        drag(page, first["box"][:2])
        page.keyboard.press("Enter")
        page.wait_for_selector(f"#checked:has-text('{checked} checked')")
        assert len(stored("boxes", name)) == len(others) > 8
    looked(page)
    (total,) = server.call("check")["rows"]
    assert page.inner_text("#estimate") == f"{total['estimate']:.0f}"
    assert total["predicted"] - total["estimate"] == pytest.approx(7, abs=0.6)  # one in each
    assert page.is_visible("#interval") and page.is_visible("#band")
    page.shoot("points-checking")
    page.click("#view-results")
    page.wait_for_selector("#check-next")
    page.shoot("points-results")
