import doctest
import inspect
import runpy
from pathlib import Path

import pytest

import visionstruct
from visionstruct.datasets.records import Detections, Instances, Objects
from visionstruct.tasks.progress import Progress

DOCS = Path(__file__).parents[1] / "docs"
TOP = [getattr(visionstruct, name) for name in visionstruct.__all__]
CLASSES = [*filter(inspect.isclass, TOP), Objects, Detections, Instances, Progress]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_help_gives_parameters_attributes_and_an_example_that_runs(kind):
    text = inspect.getdoc(kind)
    described = [line.partition(" : ")[0].split(", ") for line in text.splitlines()]
    assert set(inspect.signature(kind).parameters) <= {n for names in described for n in names}
    assert "Attributes\n---" in text or not hasattr(kind, "fit")
    example = doctest.DocTestParser().get_doctest(text, {kind.__name__: kind}, "help", None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > result.failed == 0


def test_the_reference_page_is_what_the_declarations_give():
    script = runpy.run_path(str(DOCS / "make_reference.py"))
    assert script["page"]() == script["PAGE"].read_text("utf-8"), "run docs/make_reference.py"
