import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import pytest
from PIL import Image
from segment_scenes import cells, cracks
from tiny_data import examples, write_dotted, write_folder

from visionstruct import load
from visionstruct.cli.main import main
from visionstruct.datasets.demo.cell_scenes import strokes_on as demo_strokes
from visionstruct.datasets.demo.scenes import table_scenes
from visionstruct.datasets.images.video import video_writer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
FOLDERS = {
    "digits": "classify",
    "horses": "segment",
    "photos": "segment",
    "new-photos": "classify",
    "tables": "localize",
    "defects": "localize",
}
TAGGED = partial(table_scenes, 60, (96, 72))  # a tag says less than a box, so it takes more images
MASKED = {"cells": (cells,), "cracks": (cracks,), "painted": (cells, "labels", demo_strokes)}


def write_masked(root, scenes, kind="masks", paint=None):
    for seed, split in enumerate(("train", "test")):
        for folder in "images", kind:
            (root / split / folder).mkdir(parents=True, exist_ok=True)
        for n, (image, mask) in enumerate(zip(*scenes(seed, 4), strict=True)):
            Image.fromarray(image).save(root / split / f"images/{n}.png")
            if not paint or n < 2:
                Image.fromarray(paint(mask) if paint else mask).save(
                    root / split / f"{kind}/{n}.tif"
                )


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.slow
@pages_with("python")
def test_python_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {"__name__": "example"})


def test_the_example_tagger_learns_and_is_saved(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["tag_addresses.py", str(tmp_path / "model")])
    runpy.run_path(str(ROOT / "examples/tag_addresses.py"), run_name="__main__")
    assert float(re.search(r"new address: (.*)", capsys.readouterr().out)[1]) < 0.1
    assert "B-TOWN" in load(tmp_path / "model").classes_


@pages_with("console")
@pytest.mark.slow
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks(page, "console")).splitlines():
        program, *arguments = shlex.split(line)
        for name in FOLDERS.keys() & arguments:
            write_folder(FOLDERS[name], tmp_path / name, TAGGED if "--tags" in arguments else None)
        for name in MASKED.keys() & arguments:
            write_masked(tmp_path / name, *MASKED[name])
        if "dotted" in arguments:
            write_dotted(tmp_path / "dotted")
        if "belt.mp4" in arguments:
            with Path("belt.mp4").open("wb") as file, video_writer(file) as add:
                for number, frame in enumerate(examples("localize", 1)[0]):
                    add(Image.fromarray(frame), number / 10)
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert (program, stop.value.code) == ("visionstruct", 0), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace(".", "") for heading in headings
            ]
