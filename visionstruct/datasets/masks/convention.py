"""Decide, once for a data set, what the values of its masks mean."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from visionstruct.datasets.masks.class_lists import GROUND_NAMES, names_void
from visionstruct.datasets.masks.survey import Survey
from visionstruct.datasets.masks.values import brightness, colour_value, value_name, voc_colour
from visionstruct.datasets.records import VOID
from visionstruct.errors import DataError

MOST_CLASSES = 255


@dataclass(frozen=True)
class MaskConvention:
    """What mask values mean: foreground, void or classes. Negative values are always void."""

    foreground: tuple[int, ...] | None = None  # None: all but 0 and the void values
    void: tuple[int, ...] = ()
    soft: bool = False  # whether edges are blurred, so that values are thresholded first
    numbered: bool = False  # whether the data tells its objects apart
    legend: dict[int, str] | None = None  # None: it is read as figure and ground
    rest: int | None = None  # the class of the values that the legend lacks

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = self._sharp(values)
        chosen = values != 0 if self.foreground is None else np.isin(values, self.foreground)
        mask = chosen.astype(np.uint8)
        mask[self._is_void(values)] = VOID
        return mask

    def labels(self, values: np.ndarray) -> np.ndarray:
        if self.legend is None:
            mask = self.apply(values)
            return np.where(mask == VOID, np.int32(-1), mask)
        values = self._sharp(values)
        labels = values.astype(np.int32)
        if self.rest is not None:
            labels[~np.isin(values, self.foreground or ())] = self.rest
        labels[self._is_void(values)] = -1
        return labels

    def describe(self, class_values: Mapping[str, int]) -> str:
        names = {value: name for name, value in class_values.items()} | (self.legend or {})

        def listed(values: Collection[int]) -> str:
            texts = [(names.get(value), value_name(value)) for value in values]
            return ", ".join(text if n in (None, text) else f"{n} ({text})" for n, text in texts)

        void = f"{listed(self.void) or 'nothing'} is void"
        if self.legend is not None:
            return f"the classes are {listed(self.legend)}; {void}"
        default = "128 and above" if self.soft else "every value but 0"
        foreground = default if self.foreground is None else listed(self.foreground)
        return f"foreground is {foreground}; {void}"

    def _sharp(self, values: np.ndarray) -> np.ndarray:
        if not self.soft:
            return values
        return np.where(values < 0, -1, np.where(brightness(values) >= 128, 255, 0))

    def _is_void(self, values: np.ndarray) -> np.ndarray:
        return np.isin(values, self.void) | (values < 0)


def decide(
    survey: Survey,
    foreground: Sequence[str] = (),
    void: Sequence[str] = (),
    class_values: Mapping[str, int] | None = None,
    classes: Sequence[str] = (),
) -> MaskConvention:
    """Follow --foreground, --void and --classes where given; infer the rest or refuse to guess."""
    soft, named = survey.soft, class_values or {}
    present = {0, 255} if soft else set(survey.pixels)
    option, words = ("--classes", classes) if classes else ("--foreground", foreground)
    chosen = () if is_all(classes) else parse_values(option, words, named)
    ignored = parse_values("--void", void, named)
    if both := set(chosen) & set(ignored):
        raise DataError(f"{value_name(min(both))} is given to both {option} and --void")
    # A declared no-data value is void, provided that two classes remain without it.
    declared = (
        set() if "none" in void or survey.numbered else (survey.no_data & present) - set(chosen)
    )
    if len(present - declared - {255}) < 2:
        declared = set()
    ignored = tuple(dict.fromkeys((*ignored, *declared)))
    present -= declared
    if chosen and present and not present & set(chosen):
        raise DataError(f"no mask holds {option} {', '.join(words)}; they hold {survey.listing()}")
    ground = [value for name, value in named.items() if name.lower() in GROUND_NAMES]
    if not words and ground and ground[0] != 0 and ground[0] in present:
        chosen = tuple(sorted(present - {ground[0], 255, *ignored}))
    if not words and not chosen and len(present - set(ignored)) > 1 and 0 not in present:
        if present == {1, 2, 3} and survey.border_value == 2:
            return MaskConvention((1,), ignored if void else (3,))
        zero = "call 0 no data (see --void none)" if 0 in declared else "no 0"
        raise DataError(
            f"the masks hold {survey.listing()} and {zero}, so the background is unclear; "
            "name the object's values with --foreground, and any to leave out with --void, "
            "or keep the classes apart with --classes all"
        )
    if not void and not soft:
        ignored += _usual_void(survey, bool(words), {*chosen, *named.values(), *declared})
        marked = {value for name, value in named.items() if names_void(name)} & present
        ignored += tuple(sorted(marked - {0} - set(chosen if words else ())))
    numbered = survey.numbered and not (words or len(named) > 2)
    convention = MaskConvention(chosen or None, ignored, soft, numbered)
    return with_classes(convention, present, named) if classes else convention


def is_all(classes: Sequence[str]) -> bool:
    return tuple(classes) == ("all",)


def with_classes(
    convention: MaskConvention, present: Collection[int], class_values: Mapping[str, int]
) -> MaskConvention:
    """Add a legend: a class for each chosen value and one for the rest, or one for every value."""
    names = {value: name for name, value in list(class_values.items())[::-1]}
    values = [v for v in dict.fromkeys([*class_values.values(), *sorted(present)]) if v in present]
    values = [value for value in values if value not in convention.void]
    chosen = convention.foreground
    if absent := [names.get(v, value_name(v)) for v in chosen or () if v not in values]:
        raise DataError(f"no mask holds --classes {', '.join(absent)}")
    legend = {v: names.get(v, value_name(v)) for v in values if chosen is None or v in chosen}
    if len(legend) > MOST_CLASSES:
        raise DataError(
            f"the masks hold {len(legend):,} values, and --classes takes at most {MOST_CLASSES}; "
            "if they number objects, leave it out"
        )
    if len(legend) == len(values):
        return replace(convention, legend=legend)
    own = [value for value, name in legend.items() if name == "background"]
    rest = own[0] if own else next(value for value in count() if value not in legend)
    return replace(convention, legend={rest: "background"} | legend, rest=rest)


def _usual_void(survey: Survey, values_given: bool, classes: Collection[int]) -> tuple[int, ...]:
    void = [65535] if 65535 in survey.pixels else []
    if voc_colour(255) in survey.pixels:  # VOC's masks, saved as colours
        in_palette = survey.pixels.keys() <= set(map(voc_colour, range(256)))
        void += [voc_colour(255)] if in_palette else []
    if 255 not in classes and _is_255_void(survey, values_given):
        void.append(255)
    return tuple(value for value in void if value not in classes)


def _is_255_void(survey: Survey, values_given: bool) -> bool:
    if not survey.with_255_and_more:
        return survey.indexed and bool(survey.pixels.keys() - {0, 255}) and 255 in survey.pixels
    if survey.counts_past_255:
        return False
    class_ids = min(survey.pixels.keys() - {0, 255}) < 64
    usual = values_given or survey.with_255_and_more >= survey.with_255_alone
    if survey.indexed or (class_ids and usual):
        return True
    if values_given:
        return False
    raise DataError(
        f"the masks hold {survey.listing()}, so 255 may be foreground or void; say which with "
        "--void 255, --void none or --foreground VALUES"
    )


def parse_values(
    option: str, items: Sequence[str], class_values: Mapping[str, int], *, names_only: bool = False
) -> tuple[int, ...]:
    values = []
    for item in map(str, items):
        for word in [item] if item in class_values else map(str.strip, item.split(",")):
            if word in class_values:
                values.append(class_values[word])
            elif option == "--void" and word == "none":
                continue
            elif names_only:
                raise DataError(f"{option} takes one of {', '.join(class_values)}; got {word!r}")
            elif re.fullmatch(r"[0-9]{1,9}", word):
                values.append(int(word))
            elif re.fullmatch(r"#[0-9a-fA-F]{6}", word):
                values.append(colour_value(int(word[1:], 16)))
            else:
                known = f", or one of {', '.join(class_values)}" if class_values else ""
                raise DataError(f"{option} takes a mask value or #rrggbb{known}; got {word!r}")
    return tuple(dict.fromkeys(values))
