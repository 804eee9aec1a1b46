import io
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageColor

from visionstruct import report
from visionstruct.datasets.records import Objects
from visionstruct.report import palette

BLACK = np.zeros((40, 40, 3), np.uint8)


def nearest(pixel, keys):
    """The key whose hue is closest to that of a pixel tinted over black."""
    colours = np.array([ImageColor.getrgb(key.colour) for key in keys])
    return keys[np.argmax(colours @ pixel / np.linalg.norm(colours, axis=1))]


def test_a_mask_tints_only_its_foreground():
    picture = report.draw_mask(BLACK, np.array([[True, False]]))
    assert picture.getpixel((30, 20)) == (0, 0, 0)
    assert picture.getpixel((19, 20)) == ImageColor.getrgb(palette.FOREGROUND.colour)
    assert not BLACK.any()


def test_numbered_objects_and_white_are_foreground():
    plain = report.draw_mask(BLACK, np.array([[1, 0, 1, 1]])).tobytes()
    for mask in ([1, 0, 2, 3], [255, 0, 255, 255], [254, 0, 255, 256]):
        assert report.draw_mask(BLACK, np.array([mask])).tobytes() == plain
    assert report.draw_mask(BLACK, np.array([[1, 0, 255, 255]])).tobytes() != plain


def test_mask_errors_have_a_colour_each():
    picture = report.draw_mask_errors(BLACK, np.array([[1, 0, 1, 255]]), np.array([[1, 1, 0, 0]]))
    keys = [palette.FOUND_PIXELS, palette.FALSE_PIXELS, palette.MISSED_PIXELS, palette.VOID_PIXELS]
    assert [nearest(picture.getpixel((x, 20)), keys) for x in (5, 15, 25, 35)] == keys


def test_a_heat_map_shows_the_sign_and_a_flat_one_nothing():
    picture = report.draw_heat_map(BLACK, np.array([[3.0, -3.0]]))
    keys = [palette.HEAT_FOR, palette.HEAT_AGAINST]
    assert [nearest(picture.getpixel((x, 20)), keys) for x in (2, 37)] == keys
    assert report.draw_heat_map(BLACK, np.zeros((2, 2))).getbbox() is None


def test_boxes_are_coloured_by_outcome_and_cut_off_by_score(localized):
    found, truth = localized.predictions[2], localized.dataset.samples[2].objects

    def outcomes(**options):
        colours = {c for _, c in report.draw_boxes(BLACK, found, truth, **options).getcolors(2000)}
        keys = palette.HIT, palette.MISS, palette.FALSE, palette.CONFUSED
        return {key.meaning for key in keys if ImageColor.getrgb(key.colour) in colours}

    assert outcomes() == {"miss"}
    assert "wrong class" in outcomes(min_score=-2)
    assert report.draw_boxes(BLACK, found).getbbox() is None
    assert report.draw_boxes(BLACK, truth=truth).getbbox() is not None


def test_names_in_plots_are_never_mathematics(names):
    curve = np.array([0.5, 1]), np.array([1, 0.5])
    confusion = report.plot_confusion(np.eye(2, dtype=int), [names.math, "b"])
    curves = report.plot_precision_recall({names.math: curve})
    for figure in confusion, curves:
        figure.savefig(io.BytesIO(), format="png")
    assert confusion.axes[0].get_yticklabels()[0].get_text() == names.math
    assert curves.axes[0].get_legend().get_texts()[0].get_text() == names.math


def test_a_large_confusion_matrix_keeps_the_most_confused_classes():
    counts = np.eye(50, dtype=int)
    counts[48, 49] = 3
    labels = report.plot_confusion(counts, [str(k) for k in range(50)]).axes[0].get_yticklabels()
    assert len(labels) == 30
    assert [label.get_text() for label in labels[-2:]] == ["48", "49"]


def test_the_training_plot_shows_bounds_gap_and_validation(training):
    bounds, gap, validation = report.plot_training(training).axes
    assert np.isfinite(bounds.get_ylim()).all()
    assert gap.lines[0].get_ydata()[-1] == training.fits[0].certificate.gap
    assert validation.lines[-1].get_xydata().tolist() == [[10, 0.7]]


def test_the_documented_example_runs_without_pyplot(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text("utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    check = "import sys; assert 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"{example}\n{check}"], cwd=tmp_path, check=True)
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "boxes.png",
        "confusion.png",
        "errors.png",
    }
    assert all(f"`{name}(" in page for name in report.__all__)


def test_no_share_is_ticked_past_100_per_cent(training):
    fit = replace(training.fits[0], validation=((1, 0.5), (10, 1.0)))
    axes = report.plot_training(replace(training, fits=(fit,))).axes[2]
    assert max(axes.get_yticks()) == pytest.approx(1)


def test_names_in_any_script_are_told_apart_in_a_picture():
    def drawn(name):
        truth = Objects(np.array([[5, 30, 150, 60]]), (name,), np.zeros(1, bool))
        return report.draw_boxes(np.zeros((80, 200, 3), np.uint8), truth=truth).tobytes()

    assert drawn("猫") != drawn("犬")
