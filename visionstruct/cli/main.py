"""The `visionstruct` command. Exit status: 0 done, 1 bad data or model, 2 bad usage."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

import visionstruct
from visionstruct.cli.commands import commands_of
from visionstruct.cli.flags import for_task, with_flag
from visionstruct.cli.help import Command, Group
from visionstruct.cli.terminal import note, say
from visionstruct.errors import OptionError, VisionStructError
from visionstruct.tasks.registry import TASKS

# Plain text, since importing rich would double the wait for `--help`.
_new_group = partial(Typer, cls=Group, no_args_is_help=True, rich_markup_mode=None)
app = _new_group(add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"visionstruct {visionstruct.__version__}")
        raise Exit


@app.callback()
def top(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Structured SVMs for image classification, segmentation and localization."""


@app.command(cls=Command)
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path(
        "visionstruct-demo"
    ),
) -> None:
    """Train and evaluate each kind of model on small built-in data."""
    from visionstruct.cli.demo import run_demo

    def run(arguments: list[str]) -> None:
        if status := app(arguments, standalone_mode=False):  # Ctrl-C
            raise Exit(status)

    run_demo(out, run)


@app.command(cls=Command)
def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete the cached features.", show_default="keep")
    ] = False,
) -> None:
    """Show where features are cached, and how much room they take."""
    from visionstruct.features.cache import cache_cap, cache_folder, cached_files, trim_cache

    if clear:
        trim_cache(0)
    size = sum(status.st_size for _, status in cached_files())
    say(f"{cache_folder()}: {size / 1e9:.2f} GB of at most {cache_cap() / 1e9:g} GB")


for _task in TASKS.values():
    _group = _new_group(help=_task.summary)
    for _command, _options in commands_of(_task).items():
        _group.command(cls=Command)(for_task(_task, _command, _options))
    app.add_typer(_group, name=_task.name)


def main(arguments: Sequence[str] | None = None) -> None:
    # Collect garbage rarely: scanning the libraries' objects took a quarter of a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")  # threadpoolctl cannot limit macOS's BLAS
    for stream in (sys.stdout, sys.stderr):
        if isinstance(
            stream, io.TextIOWrapper
        ):  # a name may be in a script that its encoding lacks
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="visionstruct")
    except VisionStructError as error:
        note(f"error: {with_flag(str(error)) if isinstance(error, OptionError) else error}")
        sys.exit(2 if isinstance(error, OptionError) else 1)
    except OSError as error:
        note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
    except MemoryError:
        note("error: out of memory; try a coarser --grid, fewer --jobs, or a --kernel-map")
        sys.exit(1)
