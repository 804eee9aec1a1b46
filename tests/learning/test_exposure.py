"""How an image is scaled depends on its background, and never on what lies on it."""

import io
from functools import cache

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from tiny_data import estimator

from visionstruct.datasets.images.gaps import zero_margin
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.images.ranges import learn_intensities
from visionstruct.learning.background import survey
from visionstruct.learning.exposure import fit_exposure
from visionstruct.learning.preprocessing import Preprocessing

SIDE = 128


def discs(seed, count, radius=6, side=SIDE):
    y, x = np.indices((side, side))
    centres = np.random.default_rng(seed).uniform(0, side, (count, 2))
    return sum((np.hypot(y - a, x - b) < radius for a, b in centres), np.zeros_like(x)) > 0


def field(kind, on, seed=0, light=1.0, gain=1.0):
    """Objects that glow on a dark ground, in 16 or 8 bits, or that stain a lit one."""
    ground, noise, signal = {"deep": (400, 20, 2000), "dark": (14, 2, 90), "lit": (200, 2, -90)}[
        kind
    ]
    values = ground + np.random.default_rng(seed).normal(0, noise, on.shape) + light * signal * on
    top, dtype = (65535, np.uint16) if kind == "deep" else (255, np.uint8)
    return np.rint(gain * values).clip(0, top).astype(dtype)


@cache
def reader(kind, normalisation):
    known = [as_image(field(kind, discs(seed, 12), seed)) for seed in range(6)]
    intensities = learn_intensities(known)
    surveys = [survey(image.read_as(intensities), image.values()) for image in known]
    preprocessing = Preprocessing(fit_exposure(surveys, intensities, normalisation), True, True)
    return lambda values: preprocessing.exposed(as_image(values).read_as(intensities), True)


@pytest.mark.parametrize("normalisation", ["per-image", "outliers", "fixed"])
@pytest.mark.parametrize("kind", ["deep", "dark", "lit"])
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(10, 1000),
    count=st.integers(1, 40),
    radius=st.integers(2, 11),
    light=st.floats(0.2, 2),
    gain=st.sampled_from([1, 1, 0.5]),
)
def test_adding_or_removing_objects_leaves_the_rest_scaled_alike(
    kind, normalisation, seed, count, radius, light, gain
):
    probe, more, read = discs(0, 1), discs(seed, count, radius), reader(kind, normalisation)
    more &= ~probe
    empty, few, many = (
        read(field(kind, on, seed, gain=gain)).channels()
        for on in (0 * probe, probe, probe + light * more)
    )
    contrast = abs(few[probe].mean() - few[~probe].mean())
    exact = normalisation == "fixed" or (normalisation == "outliers" and gain == 1)
    # Where an image is corrected, its noise is estimated from fewer pixels.
    tolerance = 0 if exact else 0.06 * contrast
    assert np.abs(many - few)[~more].max() <= tolerance
    assert np.abs(empty - few)[~probe].max() <= tolerance


@pytest.mark.parametrize("normalisation", ["per-image", "outliers"])
@pytest.mark.parametrize(
    ("kind", "gain"), [("deep", 0.1), ("deep", 4), ("dark", 0.5), ("lit", 0.3)]
)
def test_another_gain_is_undone(kind, gain, normalisation):
    read, on = reader(kind, normalisation), discs(20, 12)
    usual, other = (read(field(kind, on, 20, gain=own)) for own in (1, gain))
    assert np.abs(usual.channels() - other.channels()).mean() < 0.02
    assert (usual.rescaled, other.rescaled) == (False, normalisation == "outliers")


@cache
def segmenter(kind):
    masks = [discs(seed, 12) for seed in range(6)]
    images = [field(kind, gaussian_filter(on * 1.0, 0.7), seed) for seed, on in enumerate(masks)]
    return estimator("segment", grid="full", mirror=False).fit(images, masks)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unlike all")
@pytest.mark.parametrize("kind", ["deep", "dark"])
def test_an_empty_field_stays_empty_as_jpeg_and_beside_zeros(kind):
    empty = field(kind, np.zeros((SIDE, SIDE)), 30)
    forms = [empty, np.pad(empty, [(0, 0), (0, 90)]), np.pad(empty, 40), np.tril(empty), 0 * empty]
    if kind == "dark":
        Image.fromarray(empty).save(file := io.BytesIO(), "JPEG")
        forms.append(Image.open(file))
    assert not any(mask.any() for mask in segmenter(kind).predict(forms))


def test_objects_on_black_are_no_scan():
    on = discs(1, 3, 20)
    soft = np.rint(200 * gaussian_filter(on * 1.0, 2)).astype(np.uint8)
    clipped = np.random.default_rng(0).normal(-30, 50, on.shape).clip(0)
    for values in (soft, on * np.uint8(200), clipped):
        assert zero_margin(values[..., None]) is None
    scan = np.pad(field("lit", on), [(0, 30), (0, 0)])
    np.testing.assert_array_equal(zero_margin(scan[..., None]), scan == 0)


@pytest.mark.filterwarnings("ignore:.*unlike all")
@pytest.mark.parametrize("form", ["alpha.png", "no-data.tif", "mask.tif", "nan.tif", "zeros.png"])
def test_pixels_without_data_take_no_part(form, tmp_path, command):
    on = discs(40, 12)
    values, path, gap = (
        field("dark", gaussian_filter(on * 1.0, 0.7), 40),
        tmp_path / form,
        np.s_[:, 64:],
    )
    known = np.ones(on.shape, bool)
    known[gap] = False
    if form == "alpha.png":
        Image.fromarray(np.dstack([values, known * np.uint8(255)])).save(path)
    elif form == "zeros.png":
        Image.fromarray(values * known).save(path)
    elif form == "no-data.tif":
        tifffile.imwrite(path, np.where(known, values, 255), extratags=[(42113, "s", 0, "255")])
    elif form == "nan.tif":
        tifffile.imwrite(path, np.where(known, values / 255, np.nan).astype("f4"))
    else:
        with tifffile.TiffWriter(path) as file:
            file.write(np.where(known, values, 200), metadata=None)
            file.write(known, subfiletype=4, photometric="mask", metadata=None)
    model = segmenter("dark")
    model.save(tmp_path / "m")
    assert (
        command("segment", "predict", tmp_path / "m", path, "--objects", "--out", tmp_path)[0] == 0
    )
    share = float((tmp_path / "counts.csv").read_text().split()[1].split(",")[4])
    assert share == pytest.approx(on[known].mean(), rel=0.05)
    assert not model.predict([path])[0][gap].any()
    assert model.score([path], [on]) > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unlike all")
@pytest.mark.parametrize("normalisation", ["auto", "fixed"])
def test_a_cool_frame_has_no_hot_spot_and_is_not_refused(normalisation):
    def frame(seed, peak):
        random = np.random.default_rng(seed)
        y, x = np.indices((64, 64)) - random.uniform(20, 44, (2, 1, 1))
        heat = 2000 + (100 * peak - 2000) * np.exp(-(x * x + y * y) / 150)
        return random.normal(heat, 20).astype("u2")

    frames = [frame(seed, 75 + 1.5 * seed) for seed in range(8)]
    model = estimator("segment", grid="auto", mirror=False, normalisation=normalisation)
    model.fit(frames, [values > 5000 for values in frames])
    cool, warm = model.predict([frame(20, 45), frame(21, 62)])
    assert not cool.any()
    assert warm.sum() == pytest.approx(np.sum(frame(21, 62) > 5000), rel=0.25)


@pytest.mark.parametrize("others", [0, 3])
def test_brightness_may_be_the_class(others):
    def picture(seed):
        values = np.random.default_rng(seed).integers(10, 70, (48, 48), "u1")
        label = seed % (2 + others)
        stripes = 60 * (np.arange(48) // label % 2) + 60 if label > 1 else 160 * label
        return (values + stripes).astype("u1"), label

    count = 6 * (2 + others)
    known, new = (zip(*map(picture, range(n, n + count)), strict=True) for n in (0, count))
    assert estimator("classify", mirror=False).fit(*known).score(*new) == 1


def test_a_dim_scene_is_brightened_and_a_subject_before_a_dark_backdrop_is_not():
    random = np.random.default_rng(0)
    scenes = np.kron(random.uniform(20, 230, (9, 4, 4)), np.ones((8, 8)))
    scenes += random.normal(0, 4, scenes.shape)
    model = estimator("classify").fit(list(scenes[:8].astype(np.uint8)), ["a", "b"] * 4)
    portrait = scenes[8] / 10
    portrait[8:20, 8:20] = 200
    dim, lit = model._opened([(scenes[8] / 10).astype(np.uint8), portrait.astype(np.uint8)])
    assert dim.rescaled and dim.read().mean() > 60
    assert not lit.rescaled and lit.read().max() == 200
