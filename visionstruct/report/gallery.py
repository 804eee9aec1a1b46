"""A gallery of bounded size: which images it shows, and their cards."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from markupsafe import Markup
from PIL import Image

from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.ranges import displayable
from visionstruct.report.overlays import Overlay
from visionstruct.report.page import TEMPLATES, counted, write_page
from visionstruct.report.palette import Key

PHOTO_SIDE = 512
MOST_CARDS = 600
MOST_BYTES = 20_000_000  # of cards; it leaves the rest of a page 5 MB
_FIRST_PER_RANDOM = 3


@dataclass(frozen=True)
class Card:
    """One image of a gallery."""

    image: ImageSource
    views: Sequence[Overlay] = (Overlay(),)
    verdict: str = ""
    detail: str = ""
    wrong: bool | None = None  # None: neither right nor wrong
    tags: Collection[tuple[str, str]] = ()  # (class, outcome) for the filters; either may be ""


@dataclass(frozen=True)
class Order:
    """The words for the two ends of a gallery's order."""

    first: str
    last: str


WORST_FIRST = Order("worst", "best")
LEAST_CONFIDENT_FIRST = Order("least confident", "most confident")


@dataclass(frozen=True)
class Gallery:
    cards: list[Markup]
    order: Order | None
    selection: str  # which images are shown, in words
    caption: str
    legend: Sequence[Key]
    classes: list[str]
    outcomes: list[str]
    views: int  # the most that a card has
    aspect: float  # of the frame around each view


def photo_size(image: ImageSource) -> tuple[int, int]:
    scale = min(1, PHOTO_SIDE / max(image.size))
    return max(1, round(image.size[0] * scale)), max(1, round(image.size[1] * scale))


def build_gallery(
    ranked: Sequence[int] | np.ndarray,
    card_of: Callable[[int], Card],
    order: Order | None,
    caption: str = "",
    legend: Sequence[Key] = (),
) -> Gallery:
    """Show the images whose indices `ranked` lists, calling `card_of` only for those that fit.

    If not all fit, it favours the head of the list, unless there is no `order` to speak of.
    """
    template = TEMPLATES.get_template("card.html")
    cards: dict[int, Markup] = {}
    tags: set[tuple[str, str]] = set()
    aspects, views, size = [], 1, 0
    for rank in islice(_by_priority(len(ranked), order), MOST_CARDS):
        card = card_of(int(ranked[rank]))
        photo = Image.fromarray(displayable(card.image).read(photo_size(card.image)))
        html = template.render(card=card, photo=photo)
        size += len(html.encode(errors="replace"))
        if size > MOST_BYTES:
            break
        cards[rank] = Markup(html)
        tags.update(card.tags)
        aspects.append(photo.width / photo.height)
        views = max(views, len(card.views))
    return Gallery(
        cards=[cards[rank] for rank in sorted(cards)],
        order=order,
        selection=_describe_selection(cards, len(ranked), order),
        caption=caption,
        legend=legend,
        classes=sorted({name for name, _ in tags if name}),
        outcomes=sorted({outcome for _, outcome in tags if outcome}),
        views=views,
        aspect=float(np.clip(np.median(aspects or 1), 0.8, 2)),
    )


def write_gallery(out: Path, task: str, gallery: Gallery, images: int, results: str) -> None:
    """Write the page of `predict`, whose other output is called `results`."""
    write_page(
        out / "gallery.html",
        "predictions.html",
        task=task,
        gallery=gallery,
        images=images,
        results=results,
    )


def _by_priority(total: int, order: Order | None) -> Iterator[int]:
    """Every rank once, so that however early the gallery is full, it has a fair mix."""
    in_order, at_random = iter(range(total)), iter(np.random.default_rng(0).permutation(total))
    taken: set[int] = set()
    for turn in range(1, total + 1):
        source = in_order if order and turn % (_FIRST_PER_RANDOM + 1) else at_random
        rank = int(next(rank for rank in source if rank not in taken))
        taken.add(rank)
        yield rank


def _describe_selection(ranks: Collection[int], total: int, order: Order | None) -> str:
    if len(ranks) == total:
        return ""
    shown = f"To stay small, this page holds {len(ranks):,} of the {counted(total, 'image')}"
    if not order:
        return f"{shown}, drawn at random."
    head = next(rank for rank in range(total) if rank not in ranks)
    rest = len(ranks) - head
    return f"{shown}: the {head:,} {order.first}, and {rest:,} drawn at random from the rest."
