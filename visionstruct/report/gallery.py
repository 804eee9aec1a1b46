"""A gallery of bounded size: every image has a card, and as many as fit have their pictures."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import Image

from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.report.originals import LONGEST_SIDE, Originals
from visionstruct.report.overlays import Overlay, Views
from visionstruct.report.page import TEMPLATES, Plot, counted, write_page
from visionstruct.report.palette import Key

MOST_CARDS = 600  # the most cards with pictures
MOST_BYTES = 20_000_000  # their total size, which leaves 5 MB for the rest of a page
# The first few pictures may be large, and the others share a budget of pixels.
LARGE_CARDS, LARGE_PIXELS = 10, 4_000_000
# The pixels that the later pictures share, and the fewest that any one gets.
SHARED_PIXELS, FEWEST_PIXELS = 50_000_000, 150_000
_FIRST_PER_RANDOM = 3


class Tag(NamedTuple):
    """A card's values for the three filters. One tag must match them all; any part may be empty."""

    label: str = ""
    outcome: str = ""
    other: str = ""


class Filters(NamedTuple):
    """What a page calls each part of a `Tag`."""

    label: str = "Class"
    outcome: str = "Outcome"
    other: str = "Predicted class"


class ForClass(NamedTuple):
    """What a card says while one class is chosen."""

    rank: float  # the sort key, lowest first
    verdict: str
    detail: str | None = None  # None: the card's own
    wrong: bool | None = None


def plain_views(size: Size) -> Sequence[Overlay]:
    return [Overlay()]


@dataclass(frozen=True)
class Card:
    """One image of a gallery."""

    image: ImageSource
    views: Views = plain_views
    verdict: str = ""
    detail: str = ""
    wrong: bool | None = None  # None: neither right nor wrong
    tags: Collection[Tag] = ()
    by_class: Mapping[str, ForClass] = field(default_factory=dict)


class Order(NamedTuple):
    """The words for the two ends of a gallery's order."""

    first: str
    last: str


WORST_FIRST = Order("worst", "best")
LEAST_CONFIDENT_FIRST = Order("least confident", "most confident")
_PLAIN_FILTERS = Filters()


@dataclass(frozen=True)
class Gallery:
    cards: list[Markup]  # the cards with pictures, in order
    index: list[dict[str, Any]]  # every image's data for the page's script, in order
    order: Order | None
    selection: str  # which images have pictures, in words
    caption: str
    legend: Sequence[Key]
    filters: list[tuple[str, list[str]]]  # each filter's name and choices
    views: int  # the most views on a card
    aspect: float  # the aspect of the frame around each view
    originals: Originals


def build_gallery(
    cards: Sequence[Card],
    order: Order | None,
    caption: str = "",
    legend: Sequence[Key] = (),
    filters: Filters = _PLAIN_FILTERS,
    first: Collection[int] = (),
) -> Gallery:
    """Build a gallery from the cards, in their order. Only cards that get pictures are drawn.

    If not all fit, it prefers the indices `first`, and then, given an `order`, the head of the
    list.
    """
    drawn: dict[int, Markup] = {}
    usual = max(SHARED_PIXELS // max(min(len(cards), MOST_CARDS), 1), FEWEST_PIXELS)
    views, size, originals = 1, 0, Originals()
    for place in islice(_by_priority(len(cards), order, first), MOST_CARDS):
        pixels = LARGE_PIXELS if len(drawn) < LARGE_CARDS else min(usual, LARGE_PIXELS)
        html, count = draw_card(cards[place], pixels, originals)
        size += len(html.encode(errors="replace"))
        if size > MOST_BYTES:
            break
        drawn[place], views = html, max(views, count)
    tags = {tag for card in cards for tag in card.tags}
    aspects = [np.divide(*cards[place].image.size) for place in drawn]
    return Gallery(
        cards=[drawn[place] for place in sorted(drawn)],
        index=[_entry(card, place in drawn) for place, card in enumerate(cards)],
        order=order,
        selection=_describe_selection(drawn, len(cards), order),
        caption=caption,
        legend=legend,
        filters=[(name, sorted({tag[n] for tag in tags} - {""})) for n, name in enumerate(filters)],
        views=views,
        aspect=float(np.clip(np.median(aspects or 1), 0.8, 2)),
        originals=originals,
    )


def draw_card(card: Card, pixels: int, originals: Originals) -> tuple[Markup, int]:
    """Render a card with a photo of at most so many pixels. Return it and its number of views."""
    scale = min((pixels / np.prod(card.image.size, dtype=float)) ** 0.5, 1)
    scale = min(scale, LONGEST_SIDE / max(card.image.size))
    width, height = (max(round(side * scale), 1) for side in card.image.size)
    photo = Image.fromarray(displayable(card.image).read((width, height)))
    views = card.views((width, height))
    original = originals.add(card.image, card.views) if scale < 1 else None
    html = TEMPLATES.get_template("card.html").render(
        card=card, views=views, photo=photo, original=original
    )
    return Markup(html), sum(not view.label for view in views) + any(view.label for view in views)


class Predicted(NamedTuple):
    """What the page of `predict` says besides its gallery."""

    task: str
    model: str  # in words
    results: Mapping[str, str]  # the file or the folder of each kind


def write_gallery(
    out: Path, about: Predicted, gallery: Gallery, plots: Sequence[Plot] = ()
) -> None:
    write_page(
        out / "gallery.html", "predictions.html", **about._asdict(), gallery=gallery, plots=plots
    )


def _entry(card: Card, drawn: bool) -> dict[str, Any]:
    return {
        "name": card.image.name,
        "says": ForClass(0, card.verdict, card.detail, card.wrong),
        "tags": sorted(card.tags),
        # Pairs and not a dict, since a class may be named like a JavaScript property, such as
        # __proto__.
        "byClass": [(name, (float(own.rank), *own[1:])) for name, own in card.by_class.items()],
        "drawn": drawn,
    }


def _by_priority(total: int, order: Order | None, first: Collection[int]) -> Iterator[int]:
    """Yield every index once, mixing the head of the list with random ones."""
    in_order, at_random = iter(range(total)), iter(np.random.default_rng(0).permutation(total))
    taken = set(first)
    yield from first
    for turn in range(1, total - len(taken) + 1):
        source = in_order if order and turn % (_FIRST_PER_RANDOM + 1) else at_random
        place = int(next(place for place in source if place not in taken))
        taken.add(place)
        yield place


def _describe_selection(places: Collection[int], total: int, order: Order | None) -> str:
    if len(places) == total:
        return ""
    shown = (
        f"To stay small, this page has pictures of {len(places):,} of the {counted(total, 'image')}"
    )
    others = "Filters and the search cover them all."
    if not order:
        return f"{shown}, drawn at random. {others}"
    head = next(place for place in range(total) if place not in places)
    rest = len(places) - head
    return (
        f"{shown}: the {head:,} {order.first}, and {rest:,} drawn at random from the rest. {others}"
    )
