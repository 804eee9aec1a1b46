import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from tiny_data import estimator, examples

from visionstruct.datasets.demo import digit_images
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.splits.groups import Splitter, find_groups, named_groups, thumbnails_of
from visionstruct.datasets.splits.likeness import SIDE, thumbnail
from visionstruct.datasets.splits.near_copies import SeenImages, near_copies
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.tuner import Tuner


def scene(seed, shape=(64, 96)):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return np.clip(110 + 35 * field / field.std(), 0, 255).astype(np.uint8)


def groups_of(pictures, **more):
    return find_groups([as_image(picture) for picture in pictures], **more)


@pytest.mark.parametrize(
    "altered",
    [
        lambda p: p.copy(),
        lambda p: (p * 0.6 + 30).astype(np.uint8),
        np.fliplr,
        np.rot90,
        lambda p: p[1:-1, 2:-2],
        lambda p: p[:57, :86],
        lambda p: p[6:-6, 10:-10][:, ::-1],
        lambda p: np.asarray(Image.fromarray(p).rotate(10, Image.Resampling.BILINEAR)),
        lambda p: np.asarray(Image.fromarray(p).rotate(-4, Image.Resampling.BILINEAR, True)),
        lambda p: np.asarray(Image.fromarray(p).resize((150, 150))),
        lambda p: np.clip(p + np.random.default_rng(0).normal(0, 25, p.shape), 0, 255).astype("u1"),
    ],
)
def test_an_altered_copy_joins_its_source_and_nothing_else(altered):
    sources = [scene(seed) for seed in range(20)]
    assert groups_of(sources + [altered(p) for p in sources[:5]]) == [*range(20), *range(5)]


def test_the_frames_of_each_clip_form_one_group_in_any_order():
    frames = [scene(clip, (64, 140))[:, x : x + 96] for clip in range(6) for x in range(0, 40, 2)]
    order = np.random.default_rng(0).permutation(len(frames))
    groups = groups_of([frames[n] for n in order])
    assert len(set(groups)) == len(set(zip(groups, order // 20, strict=True))) == 6


def test_one_long_video_is_held_out_in_stretches():
    wide = scene(0, (64, 300))
    groups = groups_of([wide[:, x : x + 96] for x in range(0, 200, 2)])
    assert 4 <= len(set(groups)) <= 8
    assert groups == sorted(groups)


def test_pictures_that_are_merely_alike_stay_apart():
    digits, labels = digit_images(600)
    assert len(set(groups_of(digits, strata=labels))) > 550
    random = np.random.default_rng(0)
    parts = [np.clip(scene(0) + random.normal(0, 8, (64, 96)), 0, 255) / 255 for _ in range(100)]
    assert len(set(groups_of(parts))) > 90


def test_copies_are_found_among_more_pictures_than_are_compared_at_once():
    random = np.random.default_rng(0)
    sources = 255 * random.random((3000, SIDE, SIDE))
    copies = sources[:500, :, ::-1] + random.normal(0, 5, (500, SIDE, SIDE))
    links = {(min(a, b), max(a, b)) for _, a, b in near_copies(np.vstack([sources, copies]), [])}
    assert links <= {(n, n + 3000) for n in range(500)}
    assert len(links) == 500


def test_a_pattern_or_the_folder_names_the_groups():
    names = ["a/p1_x.png", "a/p2_x.png", "b/p1_y.png"]
    assert named_groups(names, "folder") == ["a", "a", "b"]
    assert named_groups(names, r"p\d") == ["p1", "p2", "p1"]
    assert named_groups(names, r"p(\d)_.") == ["1", "2", "1"]
    with pytest.raises(DataError, match=r"1 names, such as b/p1_y\.png"):
        named_groups(names, "_x")
    with pytest.raises(OptionError, match="regular expression"):
        named_groups(names, "(")


@pytest.mark.parametrize("seed", range(5))
def test_folds_share_out_whole_groups_and_every_stratum_stays_in_training(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 60, 400).tolist()
    strata = [group % 3 if group else "rare" for group in groups]
    splitter = Splitter(groups, strata, seed)
    folds = splitter.folds(4)
    assert sorted(group for fold in folds for group in fold) == sorted(set(groups))
    assert folds[0] == splitter.held_out(0.25)
    for fold in folds:
        counts = Counter(s for g, s in zip(groups, strata, strict=True) if g in fold)
        assert counts.total() == pytest.approx(100, abs=10)
        assert counts.keys() >= {0, 1, 2}
    most = splitter.held_out(0.99)
    assert {s for g, s in zip(groups, strata, strict=True) if g not in most} == set(strata)


def test_few_groups_fill_as_many_folds_as_they_can():
    assert sorted(map(len, Splitter([0] * 9 + [1, 2], [0] * 11, 0).folds(3))) == [1, 1, 1]
    assert Splitter([5, 5], [0, 0], 0).folds(3) == [{5}]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "segment", "localize"])
def test_given_groups_stay_on_one_side_of_the_search_for_C(task, monkeypatch):
    seen = []

    def tune(self, name, learner, examples, held, **_):
        seen.extend((example.number % 4, example.group in held) for example in examples)
        raise KeyboardInterrupt

    monkeypatch.setattr(Tuner, "tune", tune)
    images, truths = examples(task)
    with pytest.raises(KeyboardInterrupt):
        estimator(task).fit(images, truths, groups=[f"p{n % 4}" for n in range(len(images))])
    assert len(set(seen)) == 4
    assert {side for _, side in seen} == {False, True}
    with pytest.raises(DataError, match="for each of the"):
        estimator(task).fit(images, truths, groups=[1, 2])


@pytest.mark.parametrize(
    ("name", "options"),
    [("p{k}_jpg.rf.{copy:032x}.png", []), ("p{k}-{copy}.png", ["--group", r"p\d+"])],
)
@pytest.mark.slow
def test_labels_that_mean_nothing_do_not_score_on_a_holdout(tmp_path, command, name, options):
    for k in range(30):
        (folder := tmp_path / "data" / "ab"[k % 2]).mkdir(parents=True, exist_ok=True)
        tint = np.random.default_rng(k).uniform(0.2, 1, 3)
        for copy in range(3):  # only the tint and the name tell that they belong together
            picture = (scene(3 * k + copy)[..., None] * tint).astype(np.uint8)
            Image.fromarray(picture).save(folder / name.format(k=k, copy=copy))
    out = tmp_path / "out"
    arguments = "--model", tmp_path / "m", "--holdout", 0.4, "--out", out, "--jobs", 1, "-C", 1000
    assert command("classify", "train", tmp_path / "data", *arguments, *options).status == 0
    rows = (out / "results.csv").read_text().splitlines()[1:]
    sources = Counter(row.split("/p")[1].replace("-", "_").split("_")[0] for row in rows)
    assert set(sources.values()) == {3}
    assert json.loads((out / "metrics.json").read_text())["accuracy"] < 0.8


def test_inspect_counts_near_copies_and_those_that_cross_the_splits(tmp_path):
    pictures = {f"train/{'ab'[n % 2]}/{n}.png": scene(n) for n in range(10)}
    pictures |= {f"test/{'ab'[n % 2]}/{n}.png": scene(n) for n in range(10, 14)}
    pictures |= {"train/a/dim.png": scene(2) // 2, "test/b/flip.png": np.fliplr(scene(3))}
    for name, picture in pictures.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(tmp_path / name)
    lines = inspect_data("classify", tmp_path).lines()
    assert "Copies or near copies of another image: 4" in lines
    assert "Images of test with a copy or a near copy in train: 1" in lines


def test_evaluate_leaves_out_training_images_and_their_copies_and_names_them(tmp_path, command):
    def save(folder, n, picture, name):
        (path := tmp_path / folder / "ab"[n % 2] / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)

    def evaluate(folder, *flags):
        return command(
            "classify", "evaluate", tmp_path / "m", tmp_path / folder, "--out", out, *flags
        )

    out, altered = tmp_path / "out", [np.array, np.array, np.fliplr, lambda p: p[6:, 9:]]
    for n in range(8):
        save("old", n, scene(n), f"{n}.png")
        save("new", n, scene(8 + n), f"fresh{n}.png")
    for n, alter in enumerate(altered):
        save("new", n, alter(scene(n)), f"again{n}.{'jpg' if n else 'png'}")
    command("classify", "train", tmp_path / "old", "--model", tmp_path / "m", "-C", 300)
    assert "4 of these 12 images, or on copies, which are left out" in evaluate("new").err
    assert json.loads((out / "metrics.json").read_text())["images"] == 8
    assert sorted((out / "copies.csv").read_text().split()[1:]) == sorted(
        f"{'ab'[n % 2]}/again{n}.{'jpg' if n else 'png'},{'ab'[n % 2]}/{n}.png" for n in range(4)
    )
    done = evaluate("old")
    assert (done.status, "none is left to score" in done.err) == (1, True)
    assert "do not hold for new images" in evaluate("old", "--keep-copies").err


def test_new_shots_of_a_fixed_scene_are_no_copies_of_the_training_shots():
    random = np.random.default_rng(0)
    shots = [
        np.uint8(np.clip(scene(n % 3) + random.normal(0, 8, (64, 96)), 0, 255)) for n in range(36)
    ]
    thumbnails = thumbnails_of(list(map(as_image, [*shots, shots[5] // 2 * 2 + 1])))
    seen = SeenImages.of(list(map(str, range(18))), thumbnails[:18], [n % 3 for n in range(18)])
    assert seen.sources(thumbnails[18:]) == {18: "5"}


def test_digits_that_are_alike_by_chance_are_no_copies_of_training_images():
    images, labels = digit_images(300)
    thumbnails = np.array([thumbnail(as_image(image)) for image in images])
    seen = SeenImages.of(list(map(str, range(200))), thumbnails[:200], labels[:200])
    assert seen.sources(np.vstack([thumbnails[7:8], thumbnails[200:]])) == {0: "7"}
