"""Read all the masks of a data set by one convention."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from visionstruct.datasets.files.text import Unclear, UnusableFile
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.images.source import ImageSource, Size, same_aspect
from visionstruct.datasets.masks.class_lists import names_ground, names_void
from visionstruct.datasets.masks.convention import (
    MaskConvention,
    decide,
    is_all,
    parse_values,
    with_classes,
)
from visionstruct.datasets.masks.mask import FileMask, MaskFiles, check_mask_size, empty_mask
from visionstruct.datasets.masks.shapes import Drawing
from visionstruct.datasets.masks.strokes import (
    check_stroke_size,
    drawn_strokes,
    stroke_convention,
    stroke_names,
    with_both_paints,
)
from visionstruct.datasets.masks.values import value_name
from visionstruct.datasets.masks.whole_masks import as_whole, find_whole, is_whole
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Sample

OpenImage = Callable[[Size | None], ImageSource]  # takes the size that the image's labels have

_SEVERAL = (
    "the masks hold several classes, which are merged into one foreground; --classes all keeps "
    "them apart"
)
_STROKES = "if these masks are strokes (0 unpainted, 1 background, 2 foreground), give --strokes"
_UNPAINTED_SHARE = 0.5  # strokes leave far more than this share unpainted


class PictureMasks:
    """Masks that are image files."""

    def __init__(self, listing: Listing, entries: Sequence[Entry], options: ReadOptions) -> None:
        self._options, self._upright = options, options.exif != "ignore"
        paths = [path for entry in entries for path in entry.masks]
        self._files = MaskFiles(paths, self._upright, options.stack)
        self._objects = MaskFiles([e.objects for e in entries if e.objects], self._upright)
        survey, names = self._files.survey, listing.class_list
        self.notes = [f"class names are from {names.source}"] if names else []
        self._whole: set[Path] = set()
        if options.strokes:
            self._whole = find_whole(
                self._files.usable, self._files.values, bool(options.classes or options.foreground)
            )
            if self._whole:
                strokes = [path for path in paths if path not in self._whole]
                survey = with_both_paints(
                    MaskFiles(strokes, self._upright, options.stack).survey, True
                )
                self.notes.append(
                    f"whole masks among the strokes, in which 0 is ground: {len(self._whole)} "
                    f"(first: {min(self._whole).name})"
                )
            self._painted = survey.pixels.keys()
            self._values = stroke_names(names, survey.pixels.keys() - {0})
            words = options.foreground, options.void, self._values, options.classes
            self.convention = stroke_convention(survey, *words)
            return
        if survey.dotted and not (options.foreground or options.classes):
            raise Unclear(
                f"the masks hold points, one pixel each ({paths[0].name} is the first), and "
                "segment learns regions. To count them, use `visionstruct localize`. Otherwise "
                "paint each object whole or, if they are single pixels, "
                f"give --foreground {value_name(max(survey.pixels))}"
            )
        self._values = names.values(survey) if names else {}
        found = decide(survey, options.foreground, options.void, self._values, options.classes)
        by_file = listing.numbered or any(entry.masks[1:] or entry.objects for entry in entries)
        self.convention = replace(found, numbered=True) if by_file else found
        if not (options.foreground or options.classes or found.numbered or listing.numbered):
            self.notes += self._hints()

    def describe(self) -> str:
        meaning = self.convention.describe(self._values)
        return f"{meaning} (the masks hold {self._files.survey.listing() or 'nothing'})"

    def sample(self, entry: Entry, open_image: OpenImage, oddities: Oddities) -> Sample:
        sizes = {path: self._files.size(path) for path in entry.masks}
        painted = tuple(path for path in entry.masks if path not in self._files.empty)
        path = (painted or entry.masks)[0]
        image = open_image(sizes[path])
        if self._options.strokes:
            check_stroke_size(path, sizes[path], image.size)
        if not painted and not same_aspect(sizes[path], image.size):
            oddities.add("empty masks of another size than their image, read as all ground", path)
            return Sample(image, mask=empty_mask(image.size, self.convention))
        check_mask_size(path, sizes[path], image.size, oddities)
        others = {other: sizes[other] for other in painted}
        others |= {entry.objects: self._objects.size(entry.objects)} if entry.objects else {}
        for other, size in others.items():
            if size != sizes[path]:
                raise UnusableFile(other, f"has another size than {path.name}, of the same image")
        stack, paths = self._options.stack, painted or (path,)
        mask = FileMask(paths, self.convention, self._upright, stack, entry.objects)
        if self._whole.isdisjoint(paths):
            return Sample(image, mask=mask)
        if not self._whole.issuperset(paths):
            raise UnusableFile(path, "its image has both strokes and a whole mask; keep one")
        figure = replace(mask, convention=MaskConvention())
        return Sample(image, mask=as_whole(figure, self.convention, self._painted, path))

    def _hints(self) -> list[str]:
        survey, convention = self._files.survey, self.convention
        values = survey.pixels.keys() - set(convention.void)
        if values == {0, 255} and survey.frame[255] > 4 * survey.frame[0]:
            return ["the masks' borders are white; for black objects use --foreground 0"]
        if convention.soft or len(values) <= 2 or values == {0, 1, 255}:
            return []
        sparse = survey.pixels[0] > _UNPAINTED_SHARE * survey.pixels.total()
        return [f"{_SEVERAL}; {_STROKES}" if sparse and values == {0, 1, 2} else _SEVERAL]


class DrawnMasks:
    """Masks that are drawn from shapes. Ids differ between files, so only names choose classes."""

    def __init__(self, listing: Listing, entries: Sequence[Entry], options: ReadOptions) -> None:
        self._options = options
        self._drawings: dict[Entry, Drawing] = {}
        unusable = []
        for entry in entries:
            try:
                self._drawings |= {entry: entry.drawing()} if entry.drawing else {}
            except UnusableFile as error:  # raised again when its split is checked
                unusable.append(error)
        used = {shape.label for drawing in self._drawings.values() for shape in drawing.shapes}
        if options.strokes:
            if unusable and len(used) < 2:  # the missing class may be in that file
                raise unusable[0]
            self._values, self.convention = drawn_strokes(used, options)
            self.notes = list[str]()
            return
        self._values = values = {"background": 0} | listing.class_values
        for name in sorted(used - values.keys()):
            values[name] = max(values.values()) + 1
        values |= {name: 0 for name in values if names_ground(name)}
        classes = options.classes
        option, words = ("--classes", classes) if classes else ("--foreground", options.foreground)
        chosen = () if is_all(classes) else parse_values(option, words, values, names_only=True)
        void = options.void or sorted(filter(names_void, used))
        ignored = parse_values("--void", void, values, names_only=True)
        ignored = ignored if options.void else tuple(v for v in ignored if v not in chosen)
        self.convention = MaskConvention(chosen or None, ignored, numbered=True)
        present = {0, *(values[name] for name in used)}
        if classes:
            self.convention = with_classes(self.convention, present, values)
        self.notes = [_SEVERAL] if not words and len(present - set(ignored)) > 2 else []

    def describe(self) -> str:
        if self._options.strokes:
            return self.convention.describe({"unpainted": 0} | self._values)
        if self.convention.legend:
            return f"{self.convention.describe(self._values)}, but for crowds"
        chosen = ", ".join(self._options.foreground) or "every class"
        void = [name for name, value in self._values.items() if value in self.convention.void]
        return f"foreground is {chosen}; {', '.join(('crowds', *void))} are void"

    def sample(self, entry: Entry, open_image: OpenImage, oddities: Oddities) -> Sample:
        if entry.drawing is None:
            return self._whole(entry, open_image)
        drawing = self._drawings.get(entry) or entry.drawing()
        image = open_image(drawing.size)
        size = drawing.size or image.size
        if self._options.strokes:
            check_stroke_size(drawing.file, size, image.size)
        check_mask_size(entry.image.path, size, image.size, oddities)
        for kind in drawing.oddities:
            oddities.add(kind, entry.image.name)
        return Sample(image, mask=drawing.mask(size, self.convention, self._values))

    def _whole(self, entry: Entry, open_image: OpenImage) -> Sample:
        """Read a complete mask file in a data set of drawn strokes."""
        path, options = entry.masks[0], self._options
        mask = FileMask(entry.masks, MaskConvention(), options.exif != "ignore", options.stack)
        if not is_whole(values := mask.values()):
            raise UnusableFile(path, "is not a whole mask, and the other strokes are drawn shapes")
        image = open_image(size := (values.shape[1], values.shape[0]))
        check_stroke_size(path, size, image.size)
        return Sample(image, mask=as_whole(mask, self.convention, self._values.values(), path))
