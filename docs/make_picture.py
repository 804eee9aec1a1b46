"""Draws the manual's pictures from the folder that `visionstruct demo` wrote. It needs Chromium."""

import shutil
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

from visionstruct import load
from visionstruct.datasets.loading import open_data
from visionstruct.report import draw_boxes, draw_mask

demo, docs = Path(sys.argv[1]).resolve(), Path(__file__).parent


def test_samples(task, folder):
    samples = open_data(task, demo / "data" / folder).for_evaluation().samples
    return samples[3 :: len(samples) // 4][:2]


def overview():
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subfigures(1, 4, width_ratios=(3, 4, 4, 4))
    shows = {
        "classify": ("classify", "digits", "classify"),
        "segment": ("segment", "horses", "segment"),
        "strokes": ("segment", "cells", "segment, from strokes"),
        "localize": ("localize", "tables", "localize"),
    }
    for panel, (name, (task, folder, title)) in zip(panels, shows.items(), strict=True):
        images = [sample.image for sample in test_samples(task, folder)]
        panel.suptitle(title, fontweight="bold")
        answers = load(demo / f"{name}.model").predict(images)
        for axes, image, answer in zip(panel.subplots(2), images, answers, strict=True):
            axes.set(xticks=[], yticks=[])
            if task == "classify":
                axes.set_xlabel(f"“{answer}”", fontsize=13)
                axes.imshow(image.read())
            else:
                axes.imshow((draw_mask if task == "segment" else draw_boxes)(image, answer))
    figure.savefig(docs / "demo.jpg", dpi=110)


def tutorial():
    drawn = [draw_boxes(one.image, truth=one.objects) for one in test_samples("localize", "tables")]
    Image.fromarray(np.hstack(drawn)).save(docs / "tutorial-labels.jpg", quality=90)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 560})
        page.goto((demo / "localize" / "report.html").as_uri())
        page.screenshot(path=docs / "tutorial-report.png")
        page.locator("#thresholds").screenshot(path=docs / "tutorial-thresholds.png")


overview()
tutorial()
