"""`Classifier`: one class, or several tags, for each image."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from visionstruct.classify.abstention import calibrated, chance_right
from visionstruct.classify.doubts import doubted_labels
from visionstruct.classify.learner import ClassLearner, Descriptors
from visionstruct.classify.options import AnswerRule, ClassifyOptions
from visionstruct.classify.predictor import ClassPredictor, Label
from visionstruct.classify.solvers import support_pairs
from visionstruct.classify.tagger import TagPredictor, as_tags, train_tagger, usable_tags
from visionstruct.datasets.batches import in_batches
from visionstruct.datasets.images.opening import ImageLike
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import TaskName
from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.features.cache import Stored, cache_key, extract
from visionstruct.features.descriptors import fit_descriptor, fit_word_pyramid, unscaled
from visionstruct.features.grids import Shape
from visionstruct.features.kernel_map import KernelMap, fit_kernel_map
from visionstruct.features.views import Extractor, View
from visionstruct.learning.estimator import ImageEstimator, Trained
from visionstruct.learning.examples import Example, hold_out, views_of, with_mirrors
from visionstruct.learning.inputs import as_groups, as_labelled
from visionstruct.learning.preprocessing import doubted
from visionstruct.learning.probabilities import fit_softmax
from visionstruct.learning.tuner import Tuner
from visionstruct.metrics.baselines import commonest_class
from visionstruct.options import with_parameters
from visionstruct.options.checks import check_choice
from visionstruct.problems.class_costs import cost_matrix
from visionstruct.ssvm.gram import Expansion
from visionstruct.ssvm.joint_kernel import SupportPair
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solvers import choose_solver
from visionstruct.ssvm.workers import single_threaded

if TYPE_CHECKING:
    from sklearn.utils import Tags

ENOUGH_HELD_OUT = 200  # with fewer held-out images of a class, every image is held out in turn


@with_parameters
class Classifier(ClassifyOptions, ImageEstimator[Any, ClassPredictor | TagPredictor]):
    """Classifies whole images by a Crammer-Singer SVM or, with `tags`, by a multi-label model.

    An image is a path, an array or a Pillow image.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The classes, sorted.
    support_ : list of (training image, wrong class, α)
        With an exact kernel only. A mirrored copy has its own.
    training_ : Training
        Its `fits` hold each solved problem's `C`, `certificate`, `history` and `validation` curve.
    baseline_ : object
        The commonest class: what reports compare the model with.
    doubts_ : tuple
        The training labels that held-out predictions most disagree with: `image` and `reason`.
    stopped_ : str or None
        After `fit`, why training ended early: "max_time" or "interrupted".

    Examples
    --------
    >>> from visionstruct import Classifier
    >>> from visionstruct.datasets.demo import digit_images
    >>> images, labels = digit_images(30)
    >>> Classifier(C=300, mirror=False).fit(images, labels).predict(images[:3])
    ['0', '1', '2']
    """

    task: ClassVar[TaskName] = "classify"
    _patches = 16  # 224 pixels, as DINOv2 was trained

    def fit(
        self,
        images: Iterable[ImageLike],
        labels: Iterable[Label | Iterable[Label]],
        groups: Iterable[Hashable] | None = None,
    ) -> Self:
        """Train on labelled images.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        labels : list
            A string or an integer for each image; with `tags`, a list of them.
        groups : list, optional
            A value for each image, such as its patient. Images with the same value are held out
            together.

        Returns
        -------
        self
        """
        sources, given = as_labelled(images, labels)
        named = as_groups(groups, len(sources))
        if self.tags:
            tags = as_tags(given)
            usable_tags(tags, [])
            return self._fit(sources, tags, tags, named)
        if any(isinstance(label, list | tuple | set) for label in given):
            raise DataError("an image has a list of labels; give one, or set tags=True")
        names = np.asarray(given).tolist()
        if len(set(names)) < 2:
            raise DataError(f"training needs two classes or more; got one class, {names[0]!r}")
        cost_matrix(self.loss, sorted(set(names)))
        return self._fit(sources, names, names, named)

    @property
    def classes_(self) -> np.ndarray:
        classes = self._model.predictor.classes
        return np.array(classes, object if isinstance(classes[0], str) else None)

    @property
    def support_(self) -> list[SupportPair]:
        predictor = self._model.predictor
        if (
            isinstance(predictor, TagPredictor)
            or predictor.sources is None
            or not isinstance(predictor.weights, Expansion)
        ):
            raise AttributeError("only a model with an exact kernel has support pairs")
        pairs = support_pairs(predictor.weights.coefficients.T, predictor.classes)
        return [pair._replace(example=int(predictor.sources[pair.example])) for pair in pairs]

    def decision_function(self, images: Iterable[ImageLike]) -> np.ndarray:
        """Score the classes as scikit-learn does.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        array of shape (images, classes)
            With two classes it is (images,): the second class's score less the first's.
        """
        scores = self.class_scores(images)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 and not self.tags else scores

    def class_scores(self, images: Iterable[ImageLike]) -> np.ndarray:
        """Score each class or tag.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        array of shape (images, classes)
        """
        rows = list(self.lazy_scores(self._opened(images)))
        return np.array(rows) if rows else np.zeros((0, len(self.classes_)))

    def lazy_scores(self, images: Sequence[ImageSource]) -> Iterator[np.ndarray]:
        """Yield each image's class scores, a batch at a time."""
        predictor = self._model.predictor
        describe: Extractor = partial(extract, predictor.extractor)
        if self.warm_start:  # cache the vectors, which the next warm start will reuse
            describe = partial(_kept, predictor.extractor, cache_key(predictor.extractor))
        vectors = self._stream(describe, images)
        for batch in in_batches(vectors):
            with single_threaded():
                scores = predictor.scores(np.array(batch))
            yield from scores

    def predict(
        self,
        images: Iterable[ImageLike],
        *,
        accuracy: float | None = None,
        recall: float | None = None,
        positive: Label | None = None,
    ) -> list[Any]:
        """Predict the class of each image.

        A `ModelError` says so if held-out training images do not show the `accuracy` or `recall`.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        accuracy : float, optional
            Answer None for the least confident images, so that the rest reach this accuracy.
        recall : float, optional
            Lower the threshold of the class `positive` until it has this recall.
        positive : label, optional

        Returns
        -------
        list
            A label for each image or, with `tags`, a tuple of them.
        """
        rule = AnswerRule(
            accuracy=accuracy, recall=recall, positive=None if positive is None else str(positive)
        )
        abstains, shift, sources = self.abstention(accuracy), self.shift(rule), self._opened(images)
        pairs = zip(self.class_scores(sources) + shift, sources, strict=True)
        return [None if abstains(row, image) else self.answer(row) for row, image in pairs]

    def shift(self, rule: AnswerRule) -> np.ndarray:
        """Return what to add to each class's score, so as to reach the rule's recall."""
        names = list(map(str, self.classes_))
        shift = np.zeros(len(names), np.float32)
        if rule.recall is None:
            return shift
        check_choice("positive", rule.positive, names)
        place = names.index(str(rule.positive))
        screen = self._held_out("screens")[place]
        least, evidence = screen.threshold(rule.recall, f"images of {rule.positive}")
        if self.progress:
            self.progress.note(evidence)
        shift[place] = np.nextafter(np.float32(-least), np.inf)
        return shift

    def _held_out(self, part: str) -> Any:
        """Return a member of the `ClassCalibration`, or explain that an older model lacks it."""
        if not (found := getattr(self._calibration("held-out answers"), part, None)):
            raise ModelError(
                "this model is from a release that did not store its held-out predictions; train "
                "it again"
            )
        return found

    def abstention(self, accuracy: float | None) -> Callable[[np.ndarray, ImageSource], bool]:
        """Return a test of whether an image with given scores is left to a person."""
        if accuracy is None:
            return lambda *_: False
        least, evidence = self._held_out("threshold")(accuracy)
        if self.progress:
            self.progress.note(evidence)
        return lambda row, image: bool(image.unfamiliar) or self.chance_right(row, image) < least

    def chance_right(self, scores: np.ndarray, image: ImageSource) -> float:
        """Return the probability that the prediction from one image's scores is right."""
        return chance_right(scores, self.probabilities(scores, image), self.tags)

    def predict_proba(self, images: Iterable[ImageLike]) -> np.ndarray:
        """Predict the probability of each class or tag, calibrated on held-out images.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        array of shape (images, classes)
        """
        self.check_probabilities()
        sources = self._opened(images)
        pairs = zip(self.class_scores(sources), sources, strict=True)
        return np.reshape([self.probabilities(*pair) for pair in pairs], (-1, len(self.classes_)))

    def answer(self, scores: np.ndarray) -> Any:
        """Turn one image's scores into what `predict` gives."""
        classes = self._model.predictor.classes
        if self.tags:
            return tuple(classes[k] for k in np.flatnonzero(scores > 0))
        return classes[scores.argmax()]

    def probabilities(self, scores: np.ndarray, image: ImageSource) -> np.ndarray:
        """Turn one image's scores into what `predict_proba` gives."""
        found = self._calibration("probabilities")(scores)
        return doubted(found, 0.5 if self.tags else 1 / len(found)) if image.unfamiliar else found

    def score(
        self, images: Iterable[ImageLike], labels: Iterable[Label | Iterable[Label]]
    ) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images
        labels : list
            As for `fit`.

        Returns
        -------
        float
            With `tags`, the share of images that get exactly their tags.
        """
        sources, given = as_labelled(images, labels, *self.reading)
        truths = as_tags(given) if self.tags else given
        return float(np.mean([a == b for a, b in zip(self.predict(sources), truths, strict=True)]))

    def __sklearn_tags__(self) -> "Tags":
        """Declare a classifier, so that scikit-learn stratifies its folds."""
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        if not self.tags:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _uncertainties(self, images: list[ImageSource]) -> list[float]:
        """Return minus the margin of the best class, or of the most doubtful tag."""
        scores = np.sort(self.class_scores(images))
        margins = np.abs(scores).min(axis=1) if self.tags else scores[:, -1] - scores[:, -2]
        return (-margins).tolist()

    def _choose_solver(self, settings: Settings) -> str:
        cluster = self.scheduler is not None
        if not self.tags:
            return choose_solver(settings, kernel=self._exact_kernel, cluster=cluster, classes=True)
        if self._exact_kernel:
            raise OptionError(
                "tags cannot be trained with an exact kernel; add --kernel-map 1000, or leave "
                "out --kernel"
            )
        if (
            not (isinstance(self.loss, str) and self.loss == "zero-one")
            or self.rescaling == "slack"
        ):
            raise OptionError(
                "tags are trained with the Hamming loss and margin rescaling; leave out --loss "
                "and --rescaling"
            )
        return choose_solver(settings)

    def _label_map(self, example: Example[Any], shape: Shape) -> np.ndarray:
        return np.array(str(example.truth))

    def _strata(self, truths: list[Any]) -> list[Any] | None:
        return None if self.tags else truths

    @property
    def _dense(self) -> bool:
        return self._histograms

    @property
    def _validation_metric(self) -> str:
        return "micro F1" if self.tags else "accuracy"

    def _train(self, tuner: Tuner, examples: list[Example[Any]]) -> Trained[Any]:
        workspace = tuner.workspace
        seen = with_mirrors(examples, lambda same: same) if self.mirror else examples
        views = workspace.prepared(views_of(seen))
        descriptors = Descriptors(workspace, self._fit_extractor(tuner, views), views)
        if self.tags:
            return train_tagger(tuner, descriptors, examples, self.mirror)
        classes = tuple(sorted({example.truth for example in examples}))
        numbers = {label: number for number, label in enumerate(classes)}
        numbered = [e.with_truth(numbers[e.truth]) for e in examples]
        learner = ClassLearner(
            tuner,
            descriptors,
            classes,
            commonest=int(np.bincount([example.truth for example in numbered]).argmax()),
            costs=cost_matrix(self.loss, classes),
            kernel=self.kernel if self._exact_kernel else None,
            mirror=self.mirror,
            workers=workspace.workers,
        )
        if self.mirror and not learner.mirror_helps(numbered):
            learner = replace(learner, mirror=False)
        held = hold_out(numbered, learner.stratum, tuner.settings.seed)[1]
        name, groups = "the classifier", {example.group for example in held}
        predictor, fit, held_out_model = tuner.tune(
            name, learner, numbered, groups, fit_held_out=True
        )
        trials = [(held_out_model, held)] if held_out_model else []
        scarcest = np.bincount([e.truth for e in held], minlength=len(classes)).min()
        if not trials or scarcest < ENOUGH_HELD_OUT:
            rest = [e for e in numbered if not (trials and e.group in groups)]
            trials += tuner.on_folds(fit, learner, numbered, rest)
        held, calibration = [example for _, own in trials for example in own], None
        if held:
            scores = np.vstack([one.scores(descriptors.of(views_of(own))) for one, own in trials])
            truths = np.array([example.truth for example in held])
            softmax, marked = fit_softmax(scores, truths), np.eye(len(classes), dtype=bool)[truths]
            calibration = calibrated(softmax, scores, marked, [example.group for example in held])
        baseline = commonest_class(str(example.truth) for example in examples)
        doubts = doubted_labels(numbered, descriptors.of(views_of(numbered)), classes)
        return Trained(predictor, baseline, [fit], calibration, doubts)

    def _fit_extractor(self, tuner: Tuner, views: list[View]) -> Extractor:
        workspace, seed = tuner.workspace, tuner.settings.seed
        extractor: Extractor
        if tuner.earlier:
            return tuner.earlier.predictor.extractor
        if not self._histograms:
            extractor = workspace.fit_features(fit_descriptor, (), views, seed)
        elif workspace.backbone and callable(self.features):
            extractor = unscaled(workspace.backbone)
        else:
            extractor = workspace.fit_features(fit_word_pyramid, (), views, seed)
        if not self.kernel_map:
            return extractor
        rows = Descriptors(workspace, extractor, views).matrix
        kernel = tuner.kernel(self.kernel, rows)
        return KernelMap(extractor, fit_kernel_map(rows, kernel, self.kernel_map, seed))


def _kept(extractor: Extractor, key: str, view: View) -> np.ndarray:
    return np.array(Stored(extractor, key, view))
