"""Videos, a run that is stopped and goes on, and the files that `predict` names."""

import csv

import numpy as np
import pytest
from PIL import Image
from tiny_data import TASKS, examples

from visionstruct.datasets.files.tree import File
from visionstruct.datasets.images.video import read_frames
from visionstruct.errors import DataError
from visionstruct.learning import fitted as fitted_module
from visionstruct.ssvm.workers import Workers

pytestmark = pytest.mark.slow

TABLES = {"classify": "predictions", "segment": "counts", "localize": "counts"}


@pytest.fixture
def film(require):
    """Lossless, at ten frames a second."""
    av = require("av")

    def write(path, frames, codec="png", form="rgb24", **options):
        with av.open(str(path), "w", options=options) as container:
            stream = container.add_stream(codec, rate=10)
            coder = stream.codec_context
            coder.height, coder.width, coder.pix_fmt = *frames[0].shape[:2], form
            for pixels in frames:
                kind = "rgb24" if pixels.ndim == 3 else form
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, kind)))
            container.mux(stream.encode())
        return path

    return write


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def frames_of(path):
    return read_frames(File(path, path.name))


def pictures(task):
    return [np.array(Image.fromarray(one).convert("RGB")) for one in examples(task, 1)[0][:5]]


@pytest.mark.parametrize("task", TASKS)
def test_a_frame_gets_the_answer_of_the_same_picture(task, command, model, film, tmp_path):
    frames, file = pictures(task), model(task)
    (tmp_path / "stills").mkdir()
    for n in 0, 2, 4:
        Image.fromarray(frames[n]).save(tmp_path / f"stills/{n}.png")
    flags = ["--objects"] * (task == "segment")
    video, out = film(tmp_path / "line.mov", frames), tmp_path / "out"
    result = command(task, "predict", file, video, "--out", out, "--every", 2, "--overlay", *flags)
    stills = command(task, "predict", file, tmp_path / "stills", "--out", tmp_path, *flags)
    assert (result.status, stills.status) == (0, 0)
    found, expected = (rows(folder / f"{TABLES[task]}.csv") for folder in (out, tmp_path))
    assert len(found) == len(expected) >= 3
    for row, still in zip(found, expected, strict=True):
        frame = int(still.pop("image")[0])
        assert (row["image"], row["frame"], float(row["time"])) == (
            "line.mov",
            str(frame),
            frame / 10,
        )
        for key, value in still.items():
            assert row[key] == value or float(row[key]) == pytest.approx(float(value), abs=1e-4)
    drawn = list(frames_of(out / "overlays/line.mp4"))
    assert [frame.time for frame in drawn] == [0, 0.2, 0.4]
    assert drawn[0].image.read().shape == frames[0].shape
    named = {line.partition(": ")[2] for line in result.out.splitlines()}
    assert named == {str(path) for path in out.iterdir() if path.name[0] != "."}


def test_a_video_is_read_at_its_depth(film, tmp_path):
    deep = (np.arange(12 * 16).reshape(12, 16) * 300).astype(np.uint16)
    (frame,) = frames_of(film(tmp_path / "deep.mkv", [deep], "ffv1", "gray16le"))
    np.testing.assert_array_equal(frame.image.values()[..., 0], deep)


@pytest.mark.parametrize(
    ("entries", "shown"),
    [
        ((0, 1, -1, 0), lambda picture: np.rot90(picture, -1)),  # a phone that is held upright
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, 1), np.fliplr),  # its front camera
        ((0, 1, 1, 0), lambda picture: picture.swapaxes(0, 1)),
    ],
)
def test_a_video_is_turned_and_mirrored_as_its_matrix_says(film, tmp_path, entries, shown):
    picture = pictures("localize")[0]
    content = bytearray(film(tmp_path / "phone.mov", [picture]).read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = (np.insert(entries, 2, 0) << 16).astype(">i4").tobytes()
    (tmp_path / "phone.mov").write_bytes(content)
    (frame,) = frames_of(tmp_path / "phone.mov")
    np.testing.assert_array_equal(frame.image.read(), shown(picture))


def ramp(count=40):
    """Frames that grow brighter, with enough noise to give each its share of the bytes."""
    random = np.random.default_rng(0)
    return [random.integers(0, 30, (48, 64, 3), "u1") + np.uint8(5 * n) for n in range(count)]


@pytest.mark.parametrize("suffix", ["mkv", "avi"])
def test_a_video_that_is_cut_in_half_fails_after_its_frames(film, tmp_path, suffix):
    path = film(tmp_path / f"a.{suffix}", ramp(), "mjpeg", "yuvj420p")
    assert len(list(frames_of(path))) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    read = []
    with pytest.raises(DataError, match=r"is cut off after|cannot be decoded"):
        read.extend(frames_of(path))
    assert 10 < len(read) < 25


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv", "mts", "mpg"])
def test_frames_that_are_stored_out_of_order_have_their_times_in_order(film, tmp_path, suffix):
    read = list(frames_of(film(tmp_path / f"a.{suffix}", ramp(), "h264", "yuv420p")))
    assert [frame.time for frame in read] == pytest.approx(np.arange(40) / 10)
    assert (np.diff([frame.image.read().mean() for frame in read]) > 0).all()


@pytest.mark.parametrize(("start", "length"), [(0, 15), (20, 15)])
def test_a_trimmed_video_with_odd_metadata_is_read_as_a_player_shows_it(
    film, tmp_path, start, length
):
    path = film(tmp_path / "a.mp4", ramp(), "mpeg4", "yuv420p")
    whole = [frame.image.read() for frame in frames_of(path)]
    content = bytearray(path.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    edit, header = content.index(b"elst") + 12, content.index(b"mdhd") + 16
    ticks = int.from_bytes(content[header : header + 4]) // 10
    content[edit : edit + 8] = np.array([100 * length, ticks * start], ">i4").tobytes()
    path.write_bytes(content)
    shown = [frame.image.read() for frame in frames_of(path)]
    np.testing.assert_array_equal(shown, whole[start : start + length])


def test_a_bad_video_is_named_and_the_rest_are_kept(command, model, film, tmp_path):
    (folder := tmp_path / "films").mkdir()
    whole = film(folder / "a.mp4", pictures("localize"), "mpeg4", "yuv420p", movflags="faststart")
    (folder / "cut.mp4").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    (folder / "text.mp4").write_text("no video")
    line = "localize", "predict", model("localize")
    result = command(*line, folder, "--out", tmp_path)
    assert (result.status, "cut.mp4" in result.err, "text.mp4" in result.err) == (1, True, True)
    assert sum(row["image"] == "a.mp4" for row in rows(tmp_path / "counts.csv")) == 10
    Image.fromarray(pictures("localize")[0]).save(folder / "b.png")
    assert "a separate run" in command(*line, whole, folder / "b.png", "--out", tmp_path).err
    mixed = command(*line, folder, "--out", tmp_path / "pictures")
    assert "videos among the images, left out: 3" in mixed.err
    assert command(*line, folder / "b.png", "--every", 2, "--out", tmp_path).status == 2
    assert command(*line, whole, "--format", "coco", "--out", tmp_path).status == 2


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("task", TASKS)
def test_a_stopped_run_goes_on_to_the_same_files(
    task, command, model, folders, tmp_path, monkeypatch
):
    images = folders[task] / "test" / ("" if task == "classify" else "images")
    flags = ["--objects", "--format", "coco"] * (task == "segment")
    line = task, "predict", model(task), images, *flags, "--jobs", 1, "--out"
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "cache"))  # with no `evaluate` in it
    whole, answered, limit = command(*line, tmp_path / "whole"), [], [5]

    class Stopping(Workers):
        def map(self, function, items):
            for item in items:
                if len(answered) in limit:
                    raise KeyboardInterrupt
                answered.append(item)
                yield function(item)

    monkeypatch.setattr("visionstruct.ssvm.worker_choice.Workers", Stopping)
    monkeypatch.setattr(fitted_module, "Workers", Stopping)
    assert command(*line, tmp_path / "out").status != 0
    limit.clear()
    assert "had finished 5 predictions" in command(*line, tmp_path / "out").err
    assert len(answered) == len(examples(task, 1)[0])
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert "stopped run" not in command(*line, tmp_path / "out").err
    named = {line.partition(": ")[2] for line in whole.out.splitlines()}
    assert named == {str(path) for path in (tmp_path / "whole").iterdir() if path.name[0] != "."}


@pytest.mark.parametrize(
    ("task", "evaluated", "predicted", "reused"),
    [
        *((task, [], [], True) for task in TASKS),
        ("segment", ["--objects"], ["--objects"], True),
        ("segment", [], ["--objects"], False),
        ("segment", [], ["--confidence"], False),
    ],
)
def test_predict_reuses_the_answers_of_evaluate(
    task, evaluated, predicted, reused, command, model, folders, tmp_path, monkeypatch
):
    images, answered = folders[task] / "test" / ("" if task == "classify" else "images"), []
    line = task, "predict", model(task), images, *predicted, "--jobs", 1, "--out"
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "cache"))
    assert command(*line, tmp_path / "alone").status == 0
    report = "--jobs", 1, "--keep-copies", "--out", tmp_path / "report"
    assert command(task, "evaluate", line[2], folders[task], *evaluated, *report).status == 0

    class Counting(Workers):
        def map(self, function, items):
            answered.extend(items)
            return map(function, items)

    monkeypatch.setattr("visionstruct.ssvm.worker_choice.Workers", Counting)
    monkeypatch.setattr(fitted_module, "Workers", Counting)
    assert "stopped run" not in command(*line, tmp_path / "after").err
    assert len(answered) == (0 if reused else len(examples(task, 1)[0]))
    assert contents(tmp_path / "after") == contents(tmp_path / "alone")


@pytest.mark.parametrize("task", TASKS)
def test_a_cluster_writes_the_same_files(task, command, model, folders, require, tmp_path):
    distributed = require("distributed")
    images = folders[task] / "test" / ("" if task == "classify" else "images")
    line = task, "predict", model(task), images, *["--objects"] * (task == "segment"), "--out"
    assert command(*line, tmp_path / "here").status == 0
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(
        processes=False, protocol="tcp", host="127.0.0.1", **settings
    ) as cluster:
        result = command(*line, tmp_path / "there", "--scheduler", cluster.scheduler_address)
        assert (result.status, cluster.scheduler.n_tasks > 0) == (0, True)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
