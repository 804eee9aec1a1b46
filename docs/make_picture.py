"""Draws the README's picture from the folder that `visionstruct demo` wrote."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from visionstruct import load
from visionstruct.datasets.loading import open_data
from visionstruct.report import draw_boxes, draw_mask

demo = Path(sys.argv[1])
figure = Figure(figsize=(10, 3.9), layout="constrained")
panels = figure.subfigures(1, 3, width_ratios=(1, 2.5, 2.5))
folders = {"classify": "digits", "segment": "horses", "localize": "tables"}
for panel, (task, folder) in zip(panels, folders.items(), strict=True):
    samples = open_data(task, demo / "data" / folder).for_evaluation().samples
    columns = 1 if task == "classify" else 2
    images = [sample.image for sample in samples[3 :: len(samples) // 4 - 1][: 2 * columns]]
    panel.suptitle(task, fontweight="bold")
    answers = load(demo / f"{task}.model").predict(images)
    for axes, image, answer in zip(panel.subplots(2, columns).flat, images, answers, strict=True):
        axes.set(xticks=[], yticks=[])
        if task == "classify":
            axes.set_xlabel(f"“{answer}”", fontsize=13)
            axes.imshow(image.read())
        else:
            axes.imshow((draw_mask if task == "segment" else draw_boxes)(image, answer))
figure.savefig(Path(__file__).with_name("demo.jpg"), dpi=120)
