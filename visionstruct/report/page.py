"""The parts of a page, and writing one as an HTML file that opens offline."""

import base64
import io
import math
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol
from urllib.parse import urlencode

import jinja2
import numpy as np
from PIL import Image

from visionstruct.datasets.files.outputs import write_output
from visionstruct.metrics.ranking import Ranking
from visionstruct.report.originals import Originals, folder_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    figure: "Figure"


class Link(NamedTuple):
    """A link to the gallery, with its filters set."""

    text: str
    label: str = ""
    outcome: str = ""
    other: str = ""
    search: str = ""
    shade: float = 0.0  # from 0 to 1, in a matrix

    @property
    def address(self) -> str:
        state = zip(("class", "outcome", "other", "search"), self[1:5], strict=True)
        return f"#gallery?{urlencode([(k, v) for k, v in state if v], errors='replace')}"


Cell = str | Link | Ranking


@dataclass(frozen=True)
class Table:
    """A table of a report.

    Its first column names the row. A cell that is a `Ranking` shows as a small curve.
    """

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    matrix: bool = False  # whether its columns are many and narrow


def percent(share: float | None) -> str:
    """Format a share as a percentage. Only a perfect share is 100%."""
    return "–" if share is None else f"{100 * (min(share, 0.999) if share < 1 else share):.1f}%"


def number(value: float, spec: str = ".2f") -> str:
    return format(value, spec).replace("-", "−") if math.isfinite(value) else "–"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


class Illustrated(Protocol):
    """A page's gallery, as far as writing the page needs it. The template reads the rest."""

    @property
    def originals(self) -> Originals: ...


def write_page(path: Path, template: str, gallery: Illustrated, **values: object) -> None:
    html = TEMPLATES.get_template(template).render(
        gallery=gallery, pictures=folder_of(path), **values
    )
    gallery.originals.write(path)
    write_output(path, html.encode(errors="replace"))  # a file name need not be valid Unicode


def _data_uri(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _picture_uri(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind)
    return _data_uri(kind, content)


def _figure_uri(figure: "Figure") -> str:
    """Encode a figure as SVG with live text, so that the browser's fonts cover every script."""
    import matplotlib

    content = io.BytesIO()
    settings = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "visionstruct"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return _data_uri("svg+xml", content)


def _curve_points(ranking: Ranking) -> str:
    """Outline the area under the precision envelope, in a square of side 100."""
    recall, precision = ranking.curve()
    steps = np.arange(0, 101, 4)
    heights = np.append(precision, 0)[np.searchsorted(recall, steps / 100)]
    outline = (f"{x},{100 - 100 * height:.0f}" for x, height in zip(steps, heights, strict=True))
    return f"0,100 {' '.join(outline)} 100,100"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("visionstruct.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    percent=percent,
    number=number,
    quoted=lambda text: text and shlex.quote(text),
    counted=counted,
    picture_uri=_picture_uri,
    figure_uri=_figure_uri,
    curve_points=_curve_points,
)
TEMPLATES.globals.update(Link=Link)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
