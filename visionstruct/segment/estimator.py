"""`Segmenter`: figure against ground, or one of several classes, for every pixel."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.datasets.boxes.objects import ObjectsLike, as_objects
from visionstruct.datasets.images.opening import ImageLike
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.masks.mask import (
    Mask,
    MaskLike,
    as_class_masks,
    as_masks,
    undecided,
    void_in_gaps,
)
from visionstruct.datasets.masks.strokes import as_strokes, check_stroke_size
from visionstruct.datasets.masks.values import value_name
from visionstruct.datasets.records import Instances, MaskSource, TaskName
from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.learning.estimator import ImageEstimator, Trained
from visionstruct.learning.examples import Example
from visionstruct.learning.inputs import as_groups, as_labelled
from visionstruct.learning.tuner import Tuner
from visionstruct.learning.workspace import FEW_IMAGES
from visionstruct.metrics.objects import object_metrics
from visionstruct.metrics.segmentation import class_metrics, pooled_iou
from visionstruct.options import with_parameters
from visionstruct.options.checks import check_positive
from visionstruct.report.drawing import draw_objects
from visionstruct.segment.grid.truth import MaskTruth, checked_truths, numbered
from visionstruct.segment.measures import calibration_of, measured, with_measures
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.predictor import AnyPredictor, Draft, MaskPredictor, segment
from visionstruct.segment.reports.comparison import ClassMask, class_counts, matched_objects
from visionstruct.segment.segmentation import Packed, Segmentation, Wanted
from visionstruct.segment.training import train
from visionstruct.segment.weak.truth import boxed_masks
from visionstruct.sites.resolution import TILES_AT_ONCE
from visionstruct.sites.truth import nearest
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solvers import choose_solver
from visionstruct.ssvm.workers import job_count

Strokes = Iterable[MaskLike | None] | None


@with_parameters
class Segmenter(SegmentOptions, ImageEstimator[MaskTruth, AnyPredictor]):
    """Segments images, by a structured SVM on a grid, over a cross-fitted site classifier.

    An image is a path, an array or a Pillow image.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : tuple of str
        With `classes` only: the names of those that the training masks hold.
    class_values_ : tuple of int
        With `classes` only: the value that stands for each in a mask.
    training_ : Training
        Its `fits` hold each solved problem's `C`, `certificate`, `history` and `validation` curve.
    baseline_ : object
        The mean mask, or the commonest class: what reports compare the model with.
    doubts_ : tuple
        The training labels that held-out predictions most disagree with: `image` and `reason`.
    stopped_ : str or None
        After `fit`, why training ended early: "max_time" or "interrupted".

    Examples
    --------
    >>> from visionstruct import Segmenter
    >>> from visionstruct.datasets.demo import horse_scenes
    >>> images, masks = horse_scenes(8, size=(64, 48))
    >>> model = Segmenter(C=1000, grid=20).fit(images, masks)
    >>> model.predict(images[:1])[0].shape
    (48, 64)
    """

    task: ClassVar[TaskName] = "segment"
    _validation_metric = "IoU"
    _patches = 32  # 448 pixels: finer tokens cost far more time
    _decoded_bytes = 150_000_000  # kept low, since the site classifier takes over a gigabyte

    def fit(
        self,
        images: Iterable[ImageLike],
        masks: Iterable[MaskLike | ObjectsLike | None],
        groups: Iterable[Hashable] | None = None,
    ) -> Self:
        """Train on images and their masks.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        masks : list of paths or arrays
            A mask is boolean, or holds 0 and 1, 0 and 255, or 0, 1 and 255 for void. It may number
            its objects instead or, with `classes`, hold a class value for each pixel. With
            `strokes` it is a label image, or None for an image without any. With `from_boxes` each
            image has its boxes, as `Localizer.fit` takes them.
        groups : list, optional
            A value for each image, such as its patient. Images with the same value are held out
            together.

        Returns
        -------
        self
        """
        given: list[Any]
        sources, given = as_labelled(images, masks)
        named = as_groups(groups, len(sources))
        self._settings()
        drawn: object = None
        if self.from_boxes:
            sizes = [image.size for image in sources]
            objects = list(map(as_objects, given, sizes))
            read, drawn = boxed_masks(objects, sizes, self.classes), [one.boxes for one in objects]
        elif self.strokes:
            painted = [n for n, one in enumerate(given) if one is not None]
            sources, named = [sources[n] for n in painted], named and [named[n] for n in painted]
            read = as_strokes([given[n] for n in painted], sources, self.classes)
        else:
            read = self._masks(given)
        truths, self._legend = checked_truths(sources, read, bool(self.classes))
        key = [truth.digest for truth in truths], self._legend, drawn
        return self._fit(sources, truths, key, named)

    @property
    def classes_(self) -> tuple[str, ...]:
        return tuple(self._fitted_legend.values())

    @property
    def class_values_(self) -> tuple[int, ...]:
        return tuple(self._fitted_legend)

    def predict(self, images: Iterable[ImageLike], strokes: Strokes = None) -> list[np.ndarray]:
        """Predict a mask for each image.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        strokes : list of label images or None, optional
            For each image: 0 is unpainted, 1 the background, and 2 and up the classes. A mask
            follows its strokes, and is corrected around them.

        Returns
        -------
        list of arrays
            Each has its image's size. It is boolean or, with `classes`, holds class values.
        """
        found = (one.labels.read() for one in self.segmentations(images, Wanted(), strokes))
        if not hasattr(self, "classes_"):
            return [labels.astype(bool) for labels in found]
        values = np.array(self.class_values_, np.min_scalar_type(max(self.class_values_)))
        return [values[labels] for labels in found]

    def predict_confidence(self, images: Iterable[ImageLike]) -> list[np.ndarray]:
        """Predict, for each pixel of `predict`, the probability that its label is right.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        list of arrays
        """
        found = self.segmentations(images, Wanted(confidence=True))
        return [one.confidence.read() / np.float32(255) for one in found if one.confidence]

    def predict_objects(
        self, images: Iterable[ImageLike], pixel_size: float | None = None, strokes: Strokes = None
    ) -> list[Instances]:
        """Find, number and measure the objects in each image.

        Touching objects are split if the training masks numbered them.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        pixel_size : float, optional
            A pixel's width, in the unit to measure in. By default the file's own is used.
        strokes : list of label images or None, optional
            For each image: 0 is unpainted, 1 the background, and 2 and up the classes. Two strokes
            in one object split it, and one across two objects joins them.

        Returns
        -------
        list of Instances
        """
        if pixel_size is not None:
            check_positive("pixel_size", pixel_size)
        sources = self._opened(images)
        found = self.segmentations(sources, Wanted(objects=True), strokes)
        return [
            replace(self.instances(own, image, pixel_size), draw=partial(draw_objects, image))
            for own, image in zip(found, sources, strict=True)
        ]

    def score(self, images: Iterable[ImageLike], masks: Iterable[MaskLike]) -> float:
        """Measure the intersection over union (IoU), over all pixels.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        masks : list of paths or arrays

        Returns
        -------
        float
            The foreground's IoU or, with `classes`, the mean of each class's.
        """
        sources, given = as_labelled(images, masks, *self.reading)
        sources = self._opened(sources)
        truths = list(map(void_in_gaps, self._masks(given), sources))
        found = self.segmentations(sources, Wanted())
        if not hasattr(self, "classes_"):
            return pooled_iou(
                (mask.read() for mask in truths), (one.labels.read() for one in found)
            )
        predicted = (self.class_mask(one.labels, truths[0]) for one in found)
        counts = [class_counts(*pair) for pair in zip(truths, predicted, strict=True)]
        return class_metrics(np.sum(counts, axis=0))["mean_iou"]

    def score_objects(
        self, images: Iterable[ImageLike], masks: Iterable[MaskLike]
    ) -> dict[str, float]:
        """Measure how well the predicted objects match the true ones.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        masks : list of paths or arrays

        Returns
        -------
        dict
            `object_f1` at an IoU of 0.5, `count_error` per image, and `relative_count_error`.
        """
        sources, given = as_labelled(images, masks, *self.reading)
        sources = self._opened(sources)
        answers = self.segmentations(sources, Wanted(objects=True))
        found = map(partial(self.instances, measures=False), answers, sources)
        truths = map(void_in_gaps, self._masks(given), sources)
        return object_metrics(list(map(matched_objects, truths, found)))

    def segmentations(
        self, images: Iterable[ImageLike], wanted: Wanted, strokes: Strokes = None
    ) -> Iterator[Segmentation]:
        """Yield each image's segmentation in turn."""
        predictor = self._model.predictor
        current = predictor if isinstance(predictor, MaskPredictor) else None
        if wanted.confidence and not (current and current.calibration):
            cause = "has histogram features" if current else "is from an earlier release"
            raise ModelError(f"this model {cause}, and so gives no confidence; train it again")
        images = self._opened(images)
        large = bool(current.model.unaries if current else getattr(predictor, "unaries", None))
        # A few images start no workers, which leaves a core for a second tile.
        spare = self.jobs == -1 and len(images) < FEW_IMAGES and not self._model.backbone
        threads = min(job_count(self.jobs), TILES_AT_ONCE) if spare else 1
        if isinstance(strokes, str) or not isinstance(strokes, Iterable | None):
            raise DataError("strokes needs a list, with a label image or None for each image")
        given = [None] * len(images) if strokes is None else list(strokes)
        if len(given) != len(images):
            raise DataError(f"got {len(images)} images, but strokes or None for {len(given)}")
        painted = list(map(self._painted, given, images))
        # `predict` never wants the labels without pairwise terms, so they are left out of the key.
        question = wanted._replace(without_pairwise=False)
        answer = partial(segment, predictor, wanted, threads)
        return self._stream(answer, images, large, painted, question)

    def draft(self, image: ImageSource) -> Draft:
        """Predict a mask that the labelling page can correct again and again."""
        wanted = Wanted(objects=True, margins=True)
        (draft,) = self._stream(
            partial(Draft, self._model.predictor, wanted, 1), self._opened([image]), True
        )
        return draft

    def _painted(self, strokes: MaskLike | None, image: ImageSource) -> Packed | None:
        """Convert strokes to class numbers.

        A model from strokes knows their values; others count from 1.
        """
        if strokes is None:
            return None
        values = undecided(strokes, negative=False).values()
        check_stroke_size(image.name, values.shape[::-1], image.size)
        known = list(getattr(self, "class_values_", (1, 2)))
        known = known if self.strokes else list(range(1, len(known) + 1))
        numbers = numbered(values, known)
        if (unknown := values[(numbers < 0) & (values > 0)]).size:
            names = getattr(self, "classes_", ("the ground", "the figure"))
            meanings = ", ".join(f"{v} is {name}" for v, name in zip(known, names, strict=True))
            raise DataError(
                f"the strokes of {image.name} hold {value_name(int(unknown[0]))}, but 0 is "
                f"unpainted, {meanings}"
            )
        return Packed(numbers)

    def _uncertainties(self, images: list[ImageSource]) -> list[float]:
        found = self.segmentations(images, Wanted(expected_score=True))
        return [1 - (one.expected_score or 0) for one in found]

    def instances(
        self,
        found: Segmentation,
        image: ImageSource,
        pixel_size: float | None = None,
        *,
        measures: bool = True,
    ) -> Instances:
        """Measure a segmentation's objects, in the image's unit."""
        assert found.objects
        names = getattr(self, "classes_", ("background", "foreground"))
        labels = [names[number] for number in found.object_classes]
        calibration = calibration_of(image, pixel_size)
        objects = measured(found.objects.read().copy(), labels, calibration)
        return with_measures(objects, image, calibration) if measures else objects

    def class_mask(self, numbers: MaskSource, truth: Mask) -> ClassMask:
        """Express predicted class numbers in the mask values of the truth's data set."""
        # Strokes count their classes from 1, where whole masks mostly count from 0.
        shift = -1 if self.strokes and 0 in truth.legend else 0
        return ClassMask(numbers, self._fitted_legend, truth.legend, shift)

    def _label_map(self, example: Example[MaskTruth], shape: Shape) -> np.ndarray:
        return nearest(example.truth.labels(), shape)

    def _without_gaps(self, examples: list[Example[MaskTruth]]) -> list[Example[MaskTruth]]:
        """Mark no-data pixels as void, unless they are the only ground, as around cut-outs."""
        truths = [example.truth.within(example.view.image) for example in examples]
        if len(frozenset().union(*(truth.present for truth in truths))) < len(self._legend):
            return examples
        return list(map(Example.with_truth, examples, truths))

    def _is_native(self, predictor: AnyPredictor) -> bool:
        return isinstance(predictor, MaskPredictor) and not predictor.resolution.grid

    def _shown_to_backbone(self, views: list[View]) -> list[View]:
        predictor = self._model.predictor
        if not isinstance(predictor, MaskPredictor):
            return views
        return [tile.view for view in views for tile in predictor.resolution.tiles(view)]

    @property
    def _fitted_legend(self) -> dict[int, str]:
        if legend := getattr(self._model.predictor, "legend", None):
            return legend
        raise AttributeError("only a model that was trained with `classes` has them")

    def _masks(self, given: list[MaskLike]) -> list[Mask]:
        return as_class_masks(given, self.classes) if self.classes else as_masks(given)

    def _choose_solver(self, settings: Settings) -> str:
        kernel, cluster = self._exact_kernel, self.scheduler is not None
        if self.strokes and self.from_boxes:
            raise OptionError(
                "--strokes cannot be combined with --from-boxes; leave out one of them"
            )
        if self.figure_weight != "auto" and (self.classes or self.loss != "weighted"):
            raise OptionError(
                "--figure-weight needs one foreground class and the weighted loss; leave out "
                "--classes and --loss"
            )
        if settings.rescaling == "slack":
            raise OptionError(
                "a graph cut cannot solve slack rescaling exactly; use --rescaling margin"
            )
        if self.higher_order and self.pairwise == "any":
            raise OptionError("--higher-order needs an exact graph cut; use --pairwise attractive")
        if self.grid == "full" and (kernel or self._histograms):
            raise OptionError(
                "--grid full cannot be combined with histogram features or an exact kernel; give "
                "a number such as --grid 32, or use --kernel rbf --kernel-map 500"
            )
        if self.classes and (self.higher_order or self.pairwise == "any"):
            raise OptionError(
                "--classes is solved by alpha-expansion, which needs attractive terms; use "
                "--pairwise attractive"
            )
        if self.classes and (self.kernel != "linear" or self.histograms):
            raise OptionError(
                "--classes cannot be combined with --kernel or --histograms; leave those out, or "
                "segment one class at a time with --foreground"
            )
        # With a kernel, each constraint has a coefficient for every site of its image.
        return choose_solver(settings, kernel=kernel, cluster=cluster, sums=kernel)

    def _train(self, tuner: Tuner, examples: list[Example[MaskTruth]]) -> Trained[AnyPredictor]:
        return train(tuner, self, examples, self._legend, self._histograms)
