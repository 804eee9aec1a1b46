import ast
import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest

import visionstruct
from visionstruct import report
from visionstruct.datasets import demo
from visionstruct.datasets.records import Detections, Instances, Objects
from visionstruct.tasks.progress import Progress

DOCS = Path(__file__).parents[1] / "docs"
TOP = [getattr(visionstruct, name) for name in visionstruct.__all__]
CLASSES = [*filter(inspect.isclass, TOP), Objects, Detections, Instances, Progress]


def undescribed(function):
    lines = inspect.getdoc(function).splitlines()
    described = {name.lstrip("*") for one in lines for name in one.split(" : ")[0].split(", ")}
    return set(inspect.signature(function).parameters) - described - {"self"}


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_help_gives_parameters_attributes_and_an_example_that_runs(kind):
    text = inspect.getdoc(kind)
    assert undescribed(kind) == set()
    assert "Attributes\n---" in text or not hasattr(kind, "fit")
    example = doctest.DocTestParser().get_doctest(text, {kind.__name__: kind}, "help", None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > result.failed == 0


FUNCTIONS = [*filter(inspect.isfunction, TOP)]
FUNCTIONS += [getattr(module, name) for module in (report, demo) for name in module.__all__]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_has_parameters_and_an_example_that_runs(function):
    text, names = inspect.getdoc(function), {function.__name__: function}
    assert undescribed(function) == set()
    result = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, "", "", 0)
    )
    assert result.attempted > result.failed == 0


@pytest.mark.parametrize("kind", [k for k in CLASSES if hasattr(k, "fit")])
def test_each_method_of_the_manual_describes_its_parameters(kind):
    listed = set(re.findall(r"`(\w+)[(`]", (DOCS / "api.md").read_text("utf-8")))
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if name in listed - {"get_params", "set_params", "probabilities"}:
            assert undescribed(method) == set() or "sklearn" in method.__module__, name


def test_the_reference_page_is_what_the_declarations_give():
    script = runpy.run_path(str(DOCS / "make_reference.py"))
    assert script["page"]() == script["PAGE"].read_text("utf-8"), "run docs/make_reference.py"


def test_every_decision_of_a_plan_names_an_option_that_exists():
    sources = Path(visionstruct.__file__).parent.rglob("*.py")
    trees = (ast.parse(text) for path in sources if ".decide(" in (text := path.read_text("utf-8")))
    options = {
        node.args[-1].value.replace("_", "-")
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("workspace.decide")
    }
    page = runpy.run_path(str(DOCS / "make_reference.py"))["PAGE"].read_text("utf-8")
    assert options and options <= set(re.findall(r"--([\w-]+)", page))
