"""The style that all plots share. Names from the data are always plain text, never mathtext."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from visionstruct.report.fonts import families
from visionstruct.report.palette import GREY, INK, LIGHT_GREY, ON_WHITE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH, HEIGHT = 4.4, 3.3  # inches; legible when a phone shows it whole
_MARKERS = "os^Dv*"


def new_axes(count: int = 1) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    figure = Figure((WIDTH * count, HEIGHT), layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
        axes.grid(color=LIGHT_GREY, linewidth=0.5)
        axes.set_axisbelow(True)
    return figure, row


def show_shares(axes: "Axes", *, also_x: bool = False) -> None:
    """Scale the y axis from 0 to 100%."""
    from matplotlib.ticker import PercentFormatter

    axes.set_ylim(-0.02, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if also_x:
        axes.set_xlim(0, 1.02)
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def line_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Give the first few names a colour and a marker, and the others a grey line."""
    styles: dict[str, dict[str, Any]] = {
        name: {"color": LIGHT_GREY, "linewidth": 1, "zorder": 1.8} for name in names
    }
    for name, colour, marker in zip(names, ON_WHITE, _MARKERS, strict=False):
        styles[name] = {"color": colour, "linewidth": 1.6, "marker": marker, "markersize": 4}
    return styles


def class_styles(ranked: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Style the first few classes in name order, so that they look alike in every plot."""
    return line_styles([*sorted(ranked[: len(ON_WHITE)]), *ranked[len(ON_WHITE) :]])


def add_legend(axes: "Axes", styles: Mapping[str, dict[str, Any]]) -> None:
    """Name the lines under the plot, where the legend hides no data."""
    from matplotlib.lines import Line2D

    entries = [(name, style) for name, style in styles.items() if "marker" in style]
    if others := len(styles) - len(entries):
        entries.append((f"{others} more", {"color": LIGHT_GREY}))
    if not entries:
        return
    names = [shorten(name) for name, _ in entries]
    legend = axes.legend(
        [Line2D([], [], **style) for _, style in entries],
        [""] * len(entries),  # matplotlib would drop a name that starts with an underscore
        loc="upper center",
        bbox_to_anchor=(0.45, -0.2),
        ncols=3 if max(map(len, names)) < 12 else 2,
        frameon=False,
        fontsize=9,
        columnspacing=1.2,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False, family=families(name))


def shorten(name: str, limit: int = 20) -> str:
    """Cut a long name in the middle, since such names often share their start."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[1 - limit // 2 :]}"
