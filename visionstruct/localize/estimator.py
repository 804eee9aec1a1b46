"""`Localizer`: scored boxes of each class."""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, Self, cast

import numpy as np
from PIL.Image import Image

from visionstruct.datasets.boxes.objects import ObjectsLike, as_objects
from visionstruct.datasets.boxes.points import with_reach
from visionstruct.datasets.images.opening import ImageLike
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import Detections, Objects, TaskName
from visionstruct.errors import DataError, OptionError
from visionstruct.features.cache import extract
from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.learning.estimator import ImageEstimator, Trained
from visionstruct.learning.examples import Example
from visionstruct.learning.inputs import as_groups, as_images, as_labelled
from visionstruct.learning.preprocessing import doubted, magnified
from visionstruct.learning.tuner import Tuner
from visionstruct.localize.calibration import BoxCalibration, calibrate
from visionstruct.localize.cells import backbone_views
from visionstruct.localize.detector import Detector
from visionstruct.localize.label_errors import suspected_label_errors
from visionstruct.localize.options import CutOff, LocalizeOptions, check_score
from visionstruct.localize.points.counting import PointDetector
from visionstruct.localize.points.training import train_points
from visionstruct.localize.thresholds import evidence, thresholds_for, thresholds_for_images
from visionstruct.localize.training import BACKBONE_TOKENS, train_parts
from visionstruct.localize.whole_learner import train_whole
from visionstruct.localize.whole_predictor import BoxPredictor, detect_all
from visionstruct.metrics.baselines import mean_boxes
from visionstruct.metrics.detection import detection_metrics
from visionstruct.metrics.operating import Measure
from visionstruct.options import with_parameters
from visionstruct.options.checks import check_choice
from visionstruct.report.drawing import draw_boxes
from visionstruct.ssvm import kernels
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solvers import choose_solver

Predictor = (
    Detector | PointDetector | tuple[BoxPredictor, ...]
)  # the tuple is the layout `whole`, with a predictor for each class


@with_parameters
class Localizer(LocalizeOptions, ImageEstimator[Objects, Predictor]):
    """A detector of boxes, trained with the area-overlap loss and a branch-and-bound oracle.

    The default layout predicts by a scan of all placements. The layout `whole`, which kernels use,
    predicts by branch-and-bound too.

    An image is a path, an array or a Pillow image. A box is (x0, y0, x1, y1) in pixels, 0-based
    and half-open.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : tuple of str
        The classes, sorted. Each has a model of its own.
    training_ : Training
        Its `fits` hold each solved problem's `C`, `certificate`, `history` and `validation` curve.
    baseline_ : object
        Each class's mean box: what reports compare the model with.
    doubts_ : tuple
        The training labels that held-out predictions most disagree with: `image` and `reason`.
    stopped_ : str or None
        After `fit`, why training ended early: "max_time" or "interrupted".

    Examples
    --------
    >>> from visionstruct import Localizer
    >>> from visionstruct.datasets.demo import table_scenes
    >>> images, objects = table_scenes(12, size=(96, 72))
    >>> model = Localizer(C=100, grid=16).fit(images, objects)
    >>> model.classes_
    ('coin', 'cup')
    >>> model.predict(images[:1])[0].boxes.shape[1]
    4
    """

    task: ClassVar[TaskName] = "localize"
    _validation_metric = "AP"
    _patches = BACKBONE_TOKENS

    def fit(
        self,
        images: Iterable[ImageLike],
        objects: Iterable[ObjectsLike],
        groups: Iterable[Hashable] | None = None,
    ) -> Self:
        """Train on images and their boxes or points.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        objects : list
            For each image, a list of boxes (x0, y0, x1, y1), or of (label, box) pairs, or
            `Objects`. With points (x, y) in place of all the boxes, the model finds points.
        groups : list, optional
            A value for each image, such as its patient. Images with the same value are held out
            together.

        Returns
        -------
        self
        """
        sources, truths = _boxed(images, objects)
        if all(truth.difficult.all() for truth in truths):
            raise DataError("the training images hold no boxes, or only difficult ones")
        key = [(t.boxes, t.labels, t.difficult) for t in truths]
        return self._fit(sources, truths, key, as_groups(groups, len(sources)))

    @property
    def classes_(self) -> tuple[str, ...]:
        predictor = self._model.predictor
        if isinstance(predictor, tuple):
            return tuple(one.label for one in predictor)
        return predictor.labels

    @property
    def finds_points(self) -> bool:
        """Whether it learned from points. Its boxes then have no size: see `Detections.points`."""
        return isinstance(self._model.predictor, PointDetector)

    def predict(
        self,
        images: Iterable[ImageLike],
        *,
        precision: float | None = None,
        recall: float | None = None,
        image_recall: float | None = None,
        threshold: float | Mapping[str, float] | Literal["auto"] | None = None,
    ) -> list[Detections]:
        """Detect the objects in each image.

        By default even unlikely detections are kept, as AP needs. Give one of the limits to cut
        them.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        precision, recall : float, optional
            The rate to reach over all classes, as held-out training images show it.
        image_recall : float, optional
            The share of the images with any object that must get a detection.
        threshold : float, dict or "auto", optional
            The lowest score to keep, or what `thresholds` returned. "auto" keeps the detections
            that `count` counts.

        Returns
        -------
        list of Detections
            Each is sorted by falling score.
        """
        rates = {"precision": precision, "recall": recall, "image_recall": image_recall}
        if isinstance(threshold, Mapping):
            if any(rates.values()) or set(threshold) != set(self.classes_):
                raise OptionError(
                    f"give no other limit, and one threshold for each of {', '.join(self.classes_)}"
                )
            for label, own in threshold.items():
                check_score(f"the threshold of {label}", own)
            cuts = drawn = dict(threshold)
        elif all(one is None for one in (*rates.values(), threshold)):
            cuts, drawn = dict.fromkeys(self.classes_, -np.inf), self._default_thresholds
        else:
            cuts = drawn = self.thresholds(**rates, threshold=threshold)
        sources = self._opened(images)
        return [
            replace(found.above(cuts), draw=partial(_draw, image, drawn))
            for image, found in zip(sources, self.lazy_detections(sources), strict=True)
        ]

    def count(self, images: Iterable[ImageLike]) -> list[dict[str, int]]:
        """Count the objects of each class, at the default thresholds.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        list of dict
            For each image, the count by class.
        """
        counts = (Counter(found.labels) for found in self.predict(images, threshold="auto"))
        return [{label: own[label] for label in self.classes_} for own in counts]

    def thresholds(
        self,
        *,
        precision: float | None = None,
        recall: float | None = None,
        image_recall: float | None = None,
        threshold: float | Literal["auto"] | None = None,
    ) -> dict[str, float]:
        """Choose each class's lowest score to keep, on held-out training images.

        If those do not show a rate, a `ModelError` says what they show, and how many more are
        needed.

        Parameters
        ----------
        precision, recall : float, optional
            The rate to reach over all classes, as held-out training images show it.
        image_recall : float, optional
            The share of the images with any object that must get a detection.
        threshold : float or "auto", optional
            One score for all classes. "auto", like no argument, gives the default thresholds.

        Returns
        -------
        dict
            The threshold by class.
        """
        CutOff(precision=precision, recall=recall, image_recall=image_recall, threshold=threshold)
        wanted, threshold = precision or recall, None if isinstance(threshold, str) else threshold
        if not (wanted or image_recall) and (threshold is not None or not self.is_calibrated):
            return dict.fromkeys(self.classes_, threshold or 0.0)
        calibration: BoxCalibration = self._calibration("thresholds for a precision or a recall")
        cuts, lines = self._default_thresholds, list[str]()
        if image_recall:
            cuts, *lines = thresholds_for_images(calibration, image_recall)
        elif wanted:
            measure: Measure = "precision" if precision else "recall"
            cuts = thresholds_for(calibration, measure, wanted)
        if self.progress:
            answers = "points" if self.finds_points else "boxes"
            for line in [*evidence(calibration, cuts, answers), *lines]:
                self.progress.note(line)
        return cuts

    @property
    def _default_thresholds(self) -> dict[str, float]:
        if calibration := cast(BoxCalibration | None, self._model.calibration):
            return dict(zip(calibration.labels, calibration.defaults, strict=True))
        return dict.fromkeys(self.classes_, 0.0)

    def lazy_detections(self, images: Iterable[ImageLike]) -> Iterator[Detections]:
        """Yield each image's boxes, as soon as they are found."""
        detect = partial(_detect, self._model.predictor, self._model.calibration)
        return self._stream(detect, self._opened(images))

    def score(self, images: Iterable[ImageLike], objects: Iterable[ObjectsLike]) -> float:
        """Measure the mean average precision (AP).

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        objects : list
            As for `fit`.

        Returns
        -------
        float
            A box is right at an IoU of 0.5, and a point within the reach of a true one.
        """
        sources, truths = _boxed(as_images(images, *self.reading), objects)
        return detection_metrics(truths, self.predict(sources))["mean_ap"]

    def heat_map(self, image: ImageLike, label: str) -> np.ndarray:
        """Map where the model of one class responds.

        Parameters
        ----------
        image : path, array or Pillow image
        label : str

        Returns
        -------
        2-D array
            A signed value for each cell; see `visionstruct.report.draw_heat_map`.
        """
        check_choice("label", label, self.classes_)
        view = View(magnified(self._preprocessing, *self._opened([image])))
        predictor = self._model.predictor
        if not isinstance(predictor, tuple):
            return predictor.heat_map(view, label)
        own = predictor[self.classes_.index(label)]
        return own.heat_map(extract(own.extractor, view))

    def _uncertainties(self, images: list[ImageSource]) -> list[float]:
        """Count, softly, each image's boxes that lie near their threshold."""
        cuts = self._default_thresholds
        return [
            float(np.exp(-4 * np.abs(found.scores - [cuts[a] for a in found.labels])).sum())
            for found in self.lazy_detections(images)
        ]

    @property
    def _whole(self) -> bool:
        return self.layout == "whole" or (self.layout == "auto" and self._histograms)

    def _label_map(self, example: Example[Objects], shape: Shape) -> np.ndarray:
        labels, truth = np.zeros(shape, int), example.truth
        boxes = truth.boxes + np.array([-1, -1, 1, 1]) * (truth.reach or 0) / 2
        cells = boxes.clip(min=0) * np.tile(np.divide(shape[::-1], example.view.size), 2)
        for (x0, y0, x1, y1), label in zip(cells.round().astype(int), truth.labels, strict=True):
            labels[y0:y1, x0:x1] = 1 + zlib.crc32(label.encode())
        return labels

    def _is_native(self, predictor: Predictor) -> bool:
        if isinstance(predictor, Detector):
            return not predictor.proposer.pyramid.grid
        return isinstance(predictor, PointDetector)

    def _shown_to_backbone(self, views: list[View]) -> list[View]:
        predictor = self._model.predictor
        if isinstance(predictor, PointDetector):
            return [
                tile.view for view in views for tile in predictor.density.resolution.tiles(view)
            ]
        tile = predictor.cells.token_tile if isinstance(predictor, Detector) else None
        return backbone_views(views, tile)

    @property
    def _histograms(self) -> bool:
        return self.histograms or self._exact_kernel

    def _choose_solver(self, settings: Settings) -> str:
        if self.kernel_map:
            raise OptionError(
                "the box search does not work with --kernel-map; leave it out, and give --kernel "
                "intersection"
            )
        if self.kernel not in ("linear", kernels.linear, *kernels.HISTOGRAM_KERNELS):
            raise OptionError(
                "the box search needs an additive kernel; use --kernel chi2 or --kernel "
                "intersection"
            )
        if self._exact_kernel and self.layout == "parts":
            raise OptionError("--kernel needs --layout whole")
        if self._whole and self.components not in ("auto", 1):
            raise OptionError("--components needs --layout parts")
        if self.rotate == "yes" and (self._whole or not self.mirror):
            raise OptionError(
                "--rotate yes needs --layout parts, and cannot be combined with --no-mirror"
            )
        cluster = self.scheduler is not None
        return choose_solver(settings, kernel=self._exact_kernel, cluster=cluster)

    def _train(self, tuner: Tuner, examples: list[Example[Objects]]) -> Trained[Predictor]:
        mean = mean_boxes([e.truth for e in examples], [e.view.size for e in examples])
        predictor: Predictor
        if examples[0].truth.reach:
            if self._whole:
                raise OptionError(
                    "the labels are points, so leave out --layout, --kernel and --histograms, "
                    "which apply only to boxes"
                )
            labels = tuple(sorted({label for e in examples for label in e.truth.labels}))
            predictor, fits, calibration, answers = train_points(tuner, examples, labels, self)
        elif self._whole:
            kernel = (
                kernels.resolve_kernel(self.kernel, np.zeros(0)) if self._exact_kernel else None
            )
            predictor, fits, answers = train_whole(tuner, self, examples, self._histograms, kernel)
        else:
            if self.histograms:
                tuner.workspace.progress.note("--histograms is ignored with --layout parts")
            predictor, fits, answers = train_parts(tuner, self, examples, list(mean))
        if not isinstance(predictor, PointDetector):
            calibration = calibrate(tuple(mean), answers)
        doubts = suspected_label_errors(answers, calibration) if calibration else ()
        return Trained(predictor, mean, fits, calibration, doubts)


def _detect(predictor: Predictor, calibration: BoxCalibration | None, view: View) -> Detections:
    found = detect_all(predictor, view) if isinstance(predictor, tuple) else predictor(view)
    if size := view.image.unzoomed:
        found = replace(found, boxes=found.boxes * np.tile(np.divide(size, view.size), 2))
    if (missing := view.image.missing()) is not None:
        last = np.array(missing.shape[::-1]) - 1
        x, y = ((found.boxes[:, :2] + found.boxes[:, 2:]) / 2).clip(0, last).astype(int).T
        found = found.only(~missing[y, x])
    if calibration:
        found = calibration.with_probabilities(found)
    if view.image.unfamiliar and found.probabilities is not None:
        found = replace(found, probabilities=doubted(found.probabilities, 0))
    return found


def _draw(image: ImageSource, thresholds: Mapping[str, float], found: Detections) -> Image:
    return draw_boxes(image, found.above(thresholds), min_score=-np.inf)


def _boxed(
    images: Iterable[ImageLike], objects: Iterable[ObjectsLike]
) -> tuple[list[ImageSource], list[Objects]]:
    sources, given = as_labelled(images, objects)
    truths = [as_objects(own, image.size) for image, own in zip(sources, given, strict=True)]
    return sources, with_reach(truths, sources)
