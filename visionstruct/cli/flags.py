"""Turning declared options into the flags that typer reads from a signature."""

import inspect
import operator
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any, Literal, cast

import typer

from visionstruct.errors import OptionError
from visionstruct.learning.task import Task
from visionstruct.options import Option, declared


def flags_of(group: type, task: Task) -> dict[str, Option]:
    return {
        name: option
        for name, option in declared(group).items()
        if option.flag and (not option.tasks or task.name in option.tasks)
    }


def spelling(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def with_flag(message: str) -> str:
    """Spell the option as a flag, in a check's message that starts "NAME must"."""
    return re.sub(r"^\w+(?= must )", lambda name: spelling(name[0]), message)


def placeholder(option: Option) -> str:
    """Return the text that follows the flag in the help, such as `NUMBER|auto`."""
    return "|".join(filter(None, [option.metavar, *option.choices]))


def for_task(
    task: Task, command: Callable[..., None], groups: Mapping[str, type]
) -> Callable[..., None]:
    """Wrap `command(task, ...)` for typer.

    Each parameter that `groups` names becomes the flags of that dataclass.
    """
    _, *parameters = inspect.signature(command).parameters.values()
    flags = {name: flags_of(group, task) for name, group in groups.items()}
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters if p.name not in groups]
    keywords += [_parameter(*flag) for some in flags.values() for flag in some.items()]

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**given: object) -> None:
        for name, group in groups.items():
            values = {flag: _value(flag, o, given.pop(flag)) for flag, o in flags[name].items()}
            given[name] = group(**values)
        command(task, **given)

    vars(run)["__signature__"] = inspect.Signature(keywords)
    run.__annotations__ = {p.name: p.annotation for p in keywords}
    return run


def _parameter(name: str, option: Option) -> inspect.Parameter:
    kind: Any = option.takes or bool
    default, spelled = option.default, spelling(name)
    if option.choices:
        kind = str if option.takes else operator.getitem(cast(Any, Literal), option.choices)
    elif option.takes is tuple:
        kind, default = list[str], None
    elif default is True:
        spelled += f"/--no-{spelled[2:]}"
    details = typer.Option(
        spelled,
        help=option.help,
        metavar=placeholder(option) or None,
        show_default=option.default_in_words if option.shown or default is False else True,
        rich_help_panel=option.panel,
    )
    annotation: Any = Annotated[kind | None if default is None else kind, details]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _value(name: str, option: Option, given: Any) -> object:
    if option.takes is tuple:
        return tuple(given or ())
    if not (option.choices and option.takes) or given is None or given in option.choices:
        return given
    try:
        return option.takes(given)
    except ValueError:
        number = "a positive number" if option.takes is float else "a whole number"
        words = " or ".join(option.choices)
        raise OptionError(f"{spelling(name)} takes {number} or {words}; got {given!r}") from None
