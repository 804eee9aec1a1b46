"""Declaring an option once, as a dataclass field.

The Python argument, its check, its line in `help()`, the flag and the reference page all come from
that declaration.
"""

import dataclasses
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from visionstruct.options.checks import check_choice

Panel = Literal["Data", "Model", "Running", "Output"]
_Class = TypeVar("_Class", bound=type)


@dataclass(frozen=True)
class Option:
    default: object
    help: str
    _: dataclasses.KW_ONLY
    choices: tuple[str, ...] = ()  # the words that it takes
    takes: type | None = None  # any other type it takes: int, float, str, Path or tuple (of texts)
    check: Callable[[str, Any], None] | None = None  # checks a value that is not one of the words
    metavar: str | None = None
    shown: str | None = None  # the default in words, where its value says little
    python: str = ""  # what Python also accepts, in words
    flag: bool = True  # false for an option that is in Python only
    panel: Panel = "Model"  # only "Model" options change what is learned, and are stored
    tasks: tuple[str, ...] = ()  # the tasks whose commands have the flag; empty for all

    def validate(self, name: str, value: object) -> None:
        is_word = isinstance(value, str) and value in self.choices
        if is_word or (value is None and self.default is None):
            return
        if self.check:
            self.check(name, value)
        elif self.choices and (isinstance(value, str) or not self.python):
            check_choice(name, value, self.choices)

    @property
    def default_in_words(self) -> str:
        if isinstance(self.default, bool) and not self.shown:
            return "on" if self.default else "off"
        return self.shown or str(self.default)


@dataclass(frozen=True)
class NoOptions:
    """The options of a command to which a task adds none."""


def option(default: object, help: str, **details: Any) -> Any:
    """Declare an option, as a dataclass field. `details` are the other fields of `Option`."""
    return dataclasses.field(default=default, metadata={Option: Option(default, help, **details)})


def declared(group: type) -> dict[str, Option]:
    return {f.name: f.metadata[Option] for f in dataclasses.fields(group) if Option in f.metadata}


def validate(values: object) -> None:
    for name, declaration in declared(type(values)).items():
        declaration.validate(name, getattr(values, name))


def with_parameters(kind: _Class) -> _Class:
    """Put the class's options where its docstring says `{parameters}`."""
    entries = [_parameter(name, declaration) for name, declaration in declared(kind).items()]
    text = textwrap.dedent("    " + (kind.__doc__ or ""))
    kind.__doc__ = text.replace("{parameters}", "\n\n".join(entries)).strip()
    return kind


def _parameter(name: str, declaration: Option) -> str:
    kinds = [f"{{{', '.join(map(repr, declaration.choices))}}}"] if declaration.choices else []
    if declaration.takes or isinstance(declaration.default, bool):
        kinds.append((declaration.takes or bool).__name__)
    sentences = [declaration.help]
    if declaration.shown:
        sentences.append(f"By default: {declaration.shown}.")
    if declaration.python:
        sentences.append(f"It also takes {declaration.python}.")
    text = textwrap.indent(textwrap.fill(" ".join(sentences), 92), "    ")
    return f"{name} : {' or '.join(kinds) or 'object'}, default={declaration.default!r}\n{text}"
