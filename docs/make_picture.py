"""Draws the manual's pictures from the folder that `visionstruct demo` wrote. It needs Chromium."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import ndimage

from visionstruct.datasets.loading import open_data
from visionstruct.report import draw_boxes

demo, docs = Path(sys.argv[1]).resolve(), Path(__file__).parent


def test_samples(task, folder):
    samples = open_data(task, demo / "data" / folder).for_evaluation().samples
    return samples[3 :: len(samples) // 4][:2]


def labelling_page():
    """The page on the demo's cells, after three strokes on one image."""
    first = open_data("segment", demo / "data/cells").for_training().samples[0]
    mask = first.mask.values() > 0
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        cells = shutil.copytree(demo / "data/cells/train/images", Path(folder, "cells"))
        line = [sys.executable, "-m", "visionstruct", "segment", "label", cells, "--no-browser"]
        server = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1200, "height": 640})
            page.goto(server.stdout.readline().strip())
            view = page.wait_for_selector("#canvas[data-view]").get_attribute("data-view")
            left, top, scale = map(float, view.split(","))
            corner = page.locator("#canvas").bounding_box()
            for key, region, rank in ("2", mask, 0), ("1", ~mask, 0), ("1", ~mask, 900):
                depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
                y, x = np.unravel_index(np.argsort(-depth, None)[rank], depth.shape)
                x, y = corner["x"] + left + scale * x, corner["y"] + top + scale * y
                reach = scale * depth.max() / 3
                page.keyboard.press(key)
                page.mouse.move(x - reach, y)
                page.mouse.down()
                page.mouse.move(x + reach, y, steps=3)
                page.mouse.up()
            page.wait_for_timeout(30_000)  # for the quick model
            page.keyboard.press("u")
            page.wait_for_timeout(2000)
            page.screenshot(path=docs / "label.jpg", quality=85)
        finally:
            server.terminate()


def tutorial():
    drawn = [draw_boxes(one.image, truth=one.objects) for one in test_samples("localize", "tables")]
    Image.fromarray(np.hstack(drawn)).save(docs / "tutorial-labels.jpg", quality=90)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 560})
        page.goto((demo / "localize" / "report.html").as_uri())
        page.screenshot(path=docs / "tutorial-report.png")
        page.locator("#thresholds").screenshot(path=docs / "tutorial-thresholds.png")


labelling_page()
tutorial()
