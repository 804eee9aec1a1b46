"""Read strokes: masks in which 0 is unpainted, 1 the background, and 2 and up the foreground."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.masks.class_lists import GROUND_NAMES, ClassList, names_void
from visionstruct.datasets.masks.convention import (
    MaskConvention,
    is_all,
    parse_values,
    with_classes,
)
from visionstruct.datasets.masks.mask import (
    UNDECIDED,
    Mask,
    MaskLike,
    decided,
    survey_of,
    undecided,
)
from visionstruct.datasets.masks.survey import Survey
from visionstruct.datasets.masks.values import COLOUR, value_name
from visionstruct.datasets.masks.whole_masks import as_whole, find_whole
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError

UNPAINTED_NAMES = ("unlabeled", "unlabelled", "unpainted", "void", "none")
STROKE_GROUND_NAMES = (*GROUND_NAMES, "ground", "back", "negative", "0", "1")


def stroke_names(names: ClassList | None, painted: Collection[int]) -> dict[str, int]:
    """Give each class name its stroke value.

    A plain list counts from 1, unless its first line names the unpainted pixels.
    """
    if names is None:
        return {}
    first = 0 if names.classes[0].name.lower() in UNPAINTED_NAMES else 1
    lacks_ground = names.classes[0].name.lower() not in GROUND_NAMES
    first += lacks_ground and max(painted, default=0) == len(names.classes) + first
    values = {
        one.name: n if one.value is None else one.value
        for n, one in enumerate(names.classes, first)
    }
    return values | {
        one.name: one.colour for one in names.classes if one.colour and one.colour in painted
    }


def stroke_convention(
    survey: Survey,
    foreground: Sequence[str] = (),
    void: Sequence[str] = (),
    named: dict[str, int] | None = None,
    classes: Sequence[str] = (),
) -> MaskConvention:
    named = named or {}
    option, words = ("--classes", classes) if classes else ("--foreground", foreground)
    ignored = tuple(dict.fromkeys((0, *parse_values("--void", void, named))))
    painted = sorted(survey.pixels.keys() - set(ignored))
    check_two_classes([value_name(value) for value in painted])
    chosen = () if is_all(classes) else parse_values(option, words, named)
    if chosen and not set(chosen) & set(painted):
        raise DataError(f"no stroke is {option} {', '.join(words)}; they hold {survey.listing()}")
    if classes:
        ground = {} if 1 in named.values() else {"background": 1}
        return with_classes(MaskConvention(chosen or None, ignored), painted, ground | named)
    grounds = [value for name, value in named.items() if name.lower() in GROUND_NAMES]
    if not (chosen or grounds) and painted[-1] >= COLOUR:
        raise DataError(
            f"the strokes are in colours ({survey.listing()}), so the foreground is unclear; name "
            "its colour with --foreground"
        )
    # An export may stretch 1 and 2 over the grey range, but the lower is still the background.
    figures = [value for value in painted if value not in (grounds or painted[:1])]
    return MaskConvention(chosen or tuple(figures), ignored)


def as_strokes(
    masks: Sequence[MaskLike],
    images: Sequence[ImageSource],
    classes: str | Sequence[int | str] | None,
) -> list[Mask]:
    """Convert label images from Python to strokes. Masks that a data set has read are unchanged."""
    words = [classes] if isinstance(classes, str) else [str(value) for value in classes or ()]
    if not masks:
        check_two_classes([])
    # A boolean array, as `predict` returns, is a complete mask and not a background stroke.
    given = [
        m * np.uint8(255) if isinstance(m, np.ndarray) and m.dtype == bool else m for m in masks
    ]
    read = [undecided(mask, negative=True) for mask in given]
    if own := [mask for mask in read if mask.convention is UNDECIDED]:
        whole = find_whole(own, lambda mask: mask.values(), bool(words))
        survey = with_both_paints(survey_of([m for m in own if m not in whole]), bool(whole))
        convention = stroke_convention(survey, classes=words)
        read = [
            as_whole(mask, convention, survey.pixels, image.name)
            if mask in whole
            else decided(mask, convention)
            for mask, image in zip(read, images, strict=True)
        ]
    for mask, image in zip(read, images, strict=True):
        check_stroke_size(image.name, mask.values().shape[::-1], image.size)
    return read


def with_both_paints(survey: Survey, whole_masks: bool) -> Survey:
    """Add both classes to a survey if there are complete masks, which show both."""
    if whole_masks and survey.pixels.keys() <= {0, 1, 2}:
        survey.pixels.update([1, 2])
    return survey


def check_stroke_size(file: object, size: tuple[int, ...], image_size: Size) -> None:
    """Refuse strokes of another size than their image, since resizing would move or lose them."""
    if size != image_size:
        sizes = f"{size[0]}×{size[1]}, but their image is {image_size[0]}×{image_size[1]}"
        raise UnusableFile(file, f"the strokes are {sizes}; export them at the image's size")


def drawn_strokes(used: set[str], options: ReadOptions) -> tuple[dict[str, int], MaskConvention]:
    """Give each label of drawn strokes a value, the background first, and a convention."""
    labels = sorted(label for label in used if not names_void(label))
    check_two_classes(labels)
    lowered = {label.lower(): label for label in labels}
    ground = next((lowered[name] for name in STROKE_GROUND_NAMES if name in lowered), None)
    if not (ground or options.foreground or options.classes):
        raise DataError(
            f"the strokes are labelled {', '.join(labels)}, so the background is unclear; label "
            "it background, or name the foreground with --foreground"
        )
    ordered = sorted(labels, key=lambda label: label != ground)
    values = {label: value for value, label in enumerate(ordered, 1)}
    values |= dict.fromkeys(used - values.keys(), 0)
    survey = Survey(Counter(values.values()))
    return values, stroke_convention(
        survey, options.foreground, options.void, values, options.classes
    )


def check_two_classes(painted: Sequence[str]) -> None:
    if len(painted) < 2:
        held = f"only one class ({painted[0]})" if painted else "no paint at all"
        raise DataError(
            f"the strokes hold {held}; paint both the background, as 1, and the foreground, as 2, "
            "since unpainted pixels are never taken for background"
        )
