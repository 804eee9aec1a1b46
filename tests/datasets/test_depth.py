"""Images of more than 8 bits or three channels, from the file to a view."""

from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from visionstruct.datasets.images import decoded
from visionstruct.datasets.images import source as images
from visionstruct.datasets.images.opening import as_image, open_image
from visionstruct.datasets.images.ranges import conformed, learn_intensities
from visionstruct.datasets.inspection import inspect_data
from visionstruct.errors import DataError, OptionError
from visionstruct.features.views import View
from visionstruct.persistence.legacy.preprocessing import is_far

from .builders import noise, put, rotated_photo


def counts(*shape, seed=0, dtype="u2"):
    return np.random.default_rng(seed).integers(300, 900, shape).astype(dtype)


def view(image, channels=None):
    image = as_image(image)
    return View(*conformed([image], learn_intensities([image], channels)))


def assert_holds(seen, values):
    """Each channel is the given one, but for an offset and a gain."""
    found, values = seen.channels(), np.atleast_3d(values)
    assert (found.shape, found.dtype) == (values.shape, np.float32)
    low, high = np.array([seen.image.intensities.low, seen.image.intensities.high])
    np.testing.assert_allclose(found * (high - low) + low, values, atol=0.3)


def tiff(folder, values, **options):
    tifffile.imwrite(folder / "a.tif", values, **options)
    return folder / "a.tif"


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "i4", "u4", "f4", "f8"])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_every_type_keeps_every_level(tmp_path, dtype, compression):
    values = counts(30, 40, dtype=dtype)
    assert_holds(view(tiff(tmp_path, values, compression=compression)), values)
    assert_holds(view(values), values)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
        {"photometric": "minisblack", "planarconfig": "separate"},
    ],
)
@pytest.mark.parametrize("count", [2, 3, 4, 7])
def test_every_channel_is_read(tmp_path, options, count):
    planes = counts(count, 30, 40)
    assert_holds(view(tiff(tmp_path, planes, **options)), planes.transpose(1, 2, 0))


def test_png_keeps_sixteen_bits_and_may_hold_much_xmp(tmp_path):
    for values in (counts(30, 40, 3), counts(30, 40)):
        assert_holds(view(put(tmp_path / "a.png", bytes(imagecodecs.png_encode(values)))), values)
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    Image.fromarray(noise()).save(tmp_path / "b.png", pnginfo=info)
    np.testing.assert_array_equal(as_image(tmp_path / "b.png").read(), noise())


def test_a_fourth_band_is_a_channel_and_transparency_is_not(tmp_path):
    bands, opaque = (
        np.dstack([noise(), last]) for last in (noise(1)[..., 0], noise()[..., 0] | 255)
    )
    assert_holds(view(tiff(tmp_path, bands)), bands)
    assert_holds(view(bands), bands)
    for image in (tiff(tmp_path, opaque), opaque, put(tmp_path / "a.png", opaque)):
        assert view(image).is_photo
        np.testing.assert_array_equal(view(image).pixels(), noise())
    assert_holds(view(put(tmp_path / "b.png", bands), "all"), bands)


def test_channels_are_chosen_by_number_or_name(tmp_path):
    planes = counts(3, 30, 40)
    named = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP", "RFP"]}}
    path = tiff(tmp_path, planes, ome=True, photometric="minisblack", metadata=named)
    for chosen in ("3,1", [3, 1], ["rfp", "DAPI"]):
        assert_holds(view(path, chosen), planes[[2, 0]].transpose(1, 2, 0))
    assert_holds(view(noise(), "green"), noise()[..., 1])
    with pytest.raises(OptionError, match=r"1 to 3 or their names \(DAPI, GFP, RFP\).*'0'"):
        view(path, [0])


@pytest.mark.parametrize(("axis", "kind"), [("Z", "z-stack"), ("T", "time series")])
def test_a_stack_names_its_axis_and_the_option(tmp_path, axis, kind):
    planes = counts(5, 2, 30, 40)
    path = tiff(tmp_path, planes, imagej=True, metadata={"axes": f"{axis}CYX"})
    with pytest.raises(DataError, match=f"{kind} of 5 planes .axis {axis}.; --stack"):
        as_image(path)
    for stack, values in {2: planes[1], "max": planes.max(0), "mean": planes.mean(0)}.items():
        assert_holds(view(open_image(path, "a", stack=stack)), values.transpose(1, 2, 0))
    assert view(open_image(path, "a", stack="channels")).channels().shape == (30, 40, 10)


def test_white_is_zero_and_no_data(tmp_path):
    values = counts(30, 40)
    assert_holds(view(tiff(tmp_path, values, photometric="miniswhite")), 65535 - values)
    holed = values.astype("f4")
    holed[:5] = -9999
    seen = view(tiff(tmp_path, holed, extratags=[(42113, "s", 0, "-9999", True)]))
    assert (seen.image.intensities.low[0] >= 300, seen.channels()[:5].max()) == (True, 0)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_uncompressed_tiff_is_turned_upright(tmp_path, orientation):
    grey, tag = noise()[..., 0], [(274, "H", 1, orientation, True)]
    with Image.open(rotated_photo(tmp_path / "a.png", orientation, grey)) as reference:
        upright = np.asarray(ImageOps.exif_transpose(reference))
    photo = as_image(tiff(tmp_path, grey, extratags=tag))
    np.testing.assert_array_equal(photo.read()[..., 0], upright)
    assert_holds(view(photo, "1"), upright)
    assert_holds(view(tiff(tmp_path, grey.astype("u2"), extratags=tag)), upright)


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [("a.heic", b"\0\0\0\x18ftypheic", "HEIC"), ("a.dcm", bytes(128) + b"DICM", "DICOM")],
)
def test_formats_that_are_not_read_name_a_remedy(tmp_path, name, start, kind):
    with pytest.raises(DataError, match=f"is {kind}, .*(export|convert) it"):
        as_image(put(tmp_path / name, start + bytes(99)))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_windows_of_one_image_decode_it_once(tmp_path, monkeypatch, name):
    whole = view(put(tmp_path / name, noise() if name == "a.png" else counts(30, 40)))
    expected, calls = whole.channels(), []
    decoded._last.clear()
    for decoder in ("opened", "read_raster"):
        real = getattr(images, decoder)
        monkeypatch.setattr(images, decoder, lambda *a, real=real: calls.append(a) or real(*a))
    for x in (0, 10, 20):
        tile = replace(whole, window=(x, 5, x + 20, 25), mirrored=True)
        np.testing.assert_array_equal(tile.channels(), expected[5:25, x : x + 20][:, ::-1])
    assert len(calls) == 1


def test_one_range_serves_the_data_set_and_odd_images_are_named():
    dim, bright = as_image(counts(30, 40)), as_image(counts(30, 40) + 600)
    learned = learn_intensities([dim, bright])
    means = [View(image).channels().mean() for image in conformed([dim, bright], learned)]
    assert means == pytest.approx([0.25, 0.75], abs=0.02)
    others = [as_image(counts(9, 9) * 20), as_image(counts(9, 9) // 4)]
    assert [*map(is_far, conformed([dim, bright, *others], learned))] == [False, False, True, True]
    assert is_far(replace(dim, intensities=None))
    with pytest.raises(DataError, match=r"trained on 1 channel, .*\n.*has 5 channels"):
        conformed([as_image(counts(30, 40, 5))], learned)
    with pytest.raises(DataError, match=r"grey or RGB.*\n.*has 5 channels"):
        conformed([as_image(counts(30, 40, 5))], None)


def test_photographs_in_other_types_stay_photographs():
    for given in (noise() / 255, noise().astype(int), noise().astype("u2") * 257):
        assert view(given).key == View(as_image(noise())).key


def test_a_model_of_fractions_reads_eight_bits_alike():
    learned = learn_intensities([as_image(noise() / 255 * 0.999)])
    exact, rounded = conformed([as_image(noise() / 255), as_image(noise())], learned)
    np.testing.assert_allclose(exact.channels(), rounded.channels(), atol=1e-5)


def test_inspect_prints_the_channels_and_the_range(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        tiff(tmp_path / label, counts(2, 90, 90), imagej=True, metadata={"axes": "CYX"})
    lines = inspect_data("classify", tmp_path).lines()
    assert lines[1:3] == ["Format: a folder per class", "Channels: 2, uint16"]
    assert lines[3].startswith("Range: 1: 300 to 89")
