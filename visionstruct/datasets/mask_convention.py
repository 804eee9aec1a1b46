"""Deciding, once for a data set, which mask values are foreground and which are void."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from visionstruct.datasets.mask_values import MaskValues, colour_value, value_name
from visionstruct.datasets.records import VOID
from visionstruct.errors import DataError


@dataclass(frozen=True)
class MaskConvention:
    foreground: tuple[int, ...] | None = None  # None: all but 0 and the void values
    void: tuple[int, ...] = ()
    soft: bool = False  # whether edges are blurred, so that values are first cut to 0 and 255

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.soft:
            values = np.where(_brightness(values) >= 128, 255, 0)
        chosen = values != 0 if self.foreground is None else np.isin(values, self.foreground)
        mask = chosen.astype(np.uint8)
        mask[np.isin(values, self.void)] = VOID
        return mask

    def describe(self, class_values: Mapping[str, int]) -> str:
        names = {value: f"{name} ({value})" for name, value in class_values.items()}

        def listed(values: Sequence[int]) -> str:
            return ", ".join(names.get(value, value_name(value)) for value in values)

        default = "128 and above" if self.soft else "every value but 0"
        foreground = default if self.foreground is None else listed(self.foreground)
        return f"foreground is {foreground}; {listed(self.void) or 'nothing'} is void"


def _brightness(values: np.ndarray) -> np.ndarray:
    """The strongest channel of each colour; a grey is its own."""
    values = values.astype(np.int32)
    return np.maximum.reduce([values >> shift & 0xFF for shift in (0, 8, 16)])


@dataclass
class Survey:
    """What all the masks of a data set hold."""

    pixels: Counter[int] = field(default_factory=Counter)  # by value
    frame: Counter[int] = field(default_factory=Counter)  # the same, along the masks' borders
    indexed: bool = False
    with_255_alone: int = 0  # masks in which 255 is the only value but 0
    with_255_and_more: int = 0

    @classmethod
    def of(cls, masks: Iterable[MaskValues]) -> "Survey":
        survey = cls()
        for mask in masks:
            values = mask.values
            counts = _counts(values)
            survey.pixels.update(counts)
            survey.frame.update(_counts(np.concatenate([*values[[0, -1]], *values.T[[0, -1]]])))
            survey.indexed |= mask.indexed
            if 255 in counts:
                more = bool(counts.keys() - {0, 255})
                survey.with_255_and_more += more
                survey.with_255_alone += not more
        return survey

    @property
    def soft(self) -> bool:
        """Whether the many values are only the blurred edges of a mask of two."""
        if self.indexed or len(self.pixels) <= 8:
            return False
        levels = _brightness(np.array(list(self.pixels)))
        counts = np.array(list(self.pixels.values()))
        blurred = ((levels >= 128) & (levels < 255)).any()
        return bool(blurred and counts[levels >= 224].sum() > counts[levels >= 32].sum() / 2)

    @property
    def border_value(self) -> int | None:
        return max(self.frame, key=self.frame.__getitem__, default=None)

    def listing(self) -> str:
        values = sorted(self.pixels)
        return ", ".join(map(value_name, values[:12])) + (", …" if len(values) > 12 else "")


def _counts(values: np.ndarray) -> dict[int, int]:
    if values.dtype == np.uint8:  # far quicker than sorting
        return {v: n for v, n in enumerate(np.bincount(values.ravel()).tolist()) if n}
    levels, counts = np.unique(values, return_counts=True)
    return dict(zip(levels.tolist(), counts.tolist(), strict=True))


def decide(
    survey: Survey,
    foreground: Sequence[str] = (),
    void: Sequence[str] = (),
    class_values: Mapping[str, int] | None = None,
) -> MaskConvention:
    """Follow --foreground and --void where given, and infer the rest or refuse to guess."""
    soft = survey.soft
    present = {0, 255} if soft else set(survey.pixels)
    chosen = parse_values("--foreground", foreground, class_values or {})
    ignored = parse_values("--void", void, class_values or {})
    if both := set(chosen) & set(ignored):
        raise DataError(f"{value_name(min(both))} is given to both --foreground and --void")
    if chosen and present and not present & set(chosen):
        raise DataError(
            f"no mask holds --foreground {', '.join(foreground)}; they hold {survey.listing()}"
        )
    if not chosen and len(present - set(ignored)) > 1 and 0 not in present:
        if present == {1, 2, 3} and survey.border_value == 2:
            return MaskConvention((1,), ignored if void else (3,))
        raise DataError(
            f"the masks hold {survey.listing()} and no 0, so the background is unclear; "
            "name the object's values with --foreground, and any to leave out with --void"
        )
    if not void and not soft and 255 not in chosen and _is_255_void(survey, bool(chosen)):
        ignored = (255,)
    return MaskConvention(chosen or None, ignored, soft)


def _is_255_void(survey: Survey, foreground_given: bool) -> bool:
    if not survey.with_255_and_more:
        return survey.indexed and bool(survey.pixels.keys() - {0, 255}) and 255 in survey.pixels
    class_ids = min(survey.pixels.keys() - {0, 255}) < 64
    if survey.indexed or (class_ids and survey.with_255_and_more >= survey.with_255_alone):
        return True
    if foreground_given:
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
