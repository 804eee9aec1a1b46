"""Running `predict` on videos, a frame at a time, so that their length costs no memory."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from visionstruct.cli.model_options import PredictOptions
from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.images.video import Frame, read_frames, video_writer
from visionstruct.datasets.predictions.naming import output_stems
from visionstruct.datasets.records import UNFAMILIAR, Unusable
from visionstruct.datasets.tables.sheets import GrowingTable
from visionstruct.learning.answer import Answer
from visionstruct.learning.progress import Progress
from visionstruct.learning.task import Task, Written
from visionstruct.report.drawing import painted
from visionstruct.report.gallery import Card, Predicted, build_gallery, write_gallery

if TYPE_CHECKING:
    from visionstruct.learning.estimator import ImageEstimator

UNTIMED_RATE = 10  # frames a second in the overlay of a file that states no times
MOST_SHOWN = 60  # the most frames in the gallery


def predict_videos(
    task: Task,
    model: "ImageEstimator",
    videos: Sequence[File],
    out: Path,
    flags: object,
    running: PredictOptions,
) -> tuple[Written, list[Unusable]]:
    progress, answer = model.progress or Progress(), task.commands().answerer(model, flags)
    model.progress = None  # the bar counts frames, and not each one's steps
    files, unusable, unfamiliar = _Files(out, model, videos), [], 0
    warnings.filterwarnings("ignore", ".*unlike all the training images")
    for video, stem in zip(videos, output_stems(videos), strict=True):
        with files.overlay(stem) if running.overlay else nullcontext() as draw:
            try:
                for frame in read_frames(video, running.every, model.reading[1]):
                    read, refused = model.preprocessed([frame.image])
                    unusable += refused
                    for image in filter(None, read):
                        found = answer(image)
                        unfamiliar += bool(image.unfamiliar)
                        files.add(video, stem, frame, image, found)
                        if draw:
                            view = found.views(image.size)[-1]
                            draw(
                                painted(image, view, found.verdict),
                                frame.time or frame.number / UNTIMED_RATE,
                            )
                    done = frame.number + 1
                    progress.count(video.name, done, max(frame.total, done + 1))
            except UnusableFile as fault:
                unusable.append(Unusable(fault.file, fault.cause))
    if unfamiliar:
        progress.note(
            f"warning: {unfamiliar:,} frames are unlike all the training images; the column "
            f"{UNFAMILIAR} marks them"
        )
    if files.cards:
        gallery = build_gallery(files.cards, None, "Frames at even steps, in their order.")
        write_gallery(out, Predicted(task.name, model.describe(), files.written), gallery)
    return files.written if files.cards else {}, unusable


class _Files:
    """Writes every frame's tables and pictures, and keeps gallery cards for a few frames."""

    def __init__(self, out: Path, model: "ImageEstimator", videos: Sequence[File]) -> None:
        self.written: Written = {}
        self.cards: list[Card] = []
        self._outputs, self._tables = Outputs(out), dict[str, GrowingTable]()
        self._texts = [*(video.name for video in videos), *map(str, getattr(model, "classes_", ()))]
        self._frames, self._step = 0, 1

    def add(self, video: File, stem: str, frame: Frame, image: ImageSource, found: Answer) -> None:
        place, scores = [video.name, frame.number, frame.time], found.scores
        for name, (columns, rows) in found.tables.items():
            if name not in self._tables:
                header = ["image", "frame", "time", *columns, *scores, UNFAMILIAR]
                path = self._outputs.folder / f"{name}.csv"
                self._tables[name] = GrowingTable(
                    path, header, [], [*self._texts, image.calibration.unit]
                )
                self.written[name.capitalize()] = path.name
            mark = int(bool(image.unfamiliar))
            self._tables[name].add([*place, *row, *scores.values(), mark] for row in rows)
        for name, content in found.pictures.items():
            folder = "masks" if name == "mask" else name
            self._outputs.write(f"{folder}/{stem}/{frame.number:06}.png", content)
            self.written[folder.capitalize()] = f"{folder}/"
        if self._frames % self._step == 0:
            Image.fromarray(displayable(image).read()).save(small := io.BytesIO(), "JPEG")
            kept = ImageSource(
                image.name, small.getvalue(), image.size, unfamiliar=image.unfamiliar
            )
            when = "" if frame.time is None else f"at {frame.time:.2f} s"
            self.cards.append(Card(kept, found.views, found.verdict, when))
            if len(self.cards) > MOST_SHOWN:
                self.cards, self._step = self.cards[::2], 2 * self._step
        self._frames += 1

    @contextmanager
    def overlay(self, stem: str) -> Iterator[Callable[[Image.Image, float], None]]:
        with self._outputs.stream(f"overlays/{stem}.mp4") as file, video_writer(file) as add:
            yield add
        self.written["Overlay videos"] = "overlays/"
