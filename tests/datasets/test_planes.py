"""A reader accounts for every frame, plane and series, and for what the tags say of them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from found_images import find_images
from PIL import Image, features

from visionstruct.datasets.images.opening import as_image, open_image
from visionstruct.datasets.images.rasters import read_raster
from visionstruct.datasets.masks.values import read_values
from visionstruct.errors import DataError

from .builders import noise, put


def counts(*shape, dtype="u2"):
    return np.random.default_rng(0).integers(300, 900, shape).astype(dtype)


def frames():
    """Few colours, so that a palette keeps them, and other colours in each."""
    return [noise(seed) // 128 * np.uint8(60 + 50 * seed) for seed in range(3)]


def no_data(text):
    return [(42113, "s", 0, text, True)]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[(f"a.{suffix}", "RGB") for suffix in ("gif", "png", "webp", "tif")],
        *[("a.tif", "P"), ("a.tif", "CMYK")],
    ],
)
def test_frames_stop_without_stack_and_are_read_with_it(tmp_path, name, mode):
    first, *rest = (
        Image.fromarray(frame).convert(mode, palette=Image.Palette.ADAPTIVE) for frame in frames()
    )
    first.save(tmp_path / name, save_all=True, append_images=rest, lossless=True)
    images, (unusable,) = find_images([tmp_path])
    assert not images
    assert unusable.cause.startswith(("holds 3 frames; --stack", "holds 3 pages; --stack"))
    wanted = {1: frames()[0], 3: frames()[2], "max": np.max(frames(), axis=0)}
    for stack, values in (wanted | {"mean": np.mean(frames(), axis=0)}).items():
        (image,), _ = find_images([tmp_path], stack=stack)
        np.testing.assert_allclose(image.portable().read(), values, atol=0.51)
    assert len(open_image(tmp_path / name, name, stack="channels").bands.names) == 9
    with pytest.raises(DataError, match="3 planes, too few for --stack 4"):
        open_image(tmp_path / name, name, stack=4)


def test_deep_frames_keep_their_depth(tmp_path):
    for values in (counts(3, 30, 40, 3), counts(3, 30, 40, 1)):
        path = put(tmp_path / "a.png", bytes(imagecodecs.apng_encode(values)))
        np.testing.assert_array_equal(read_raster(path, "a", "2").values, values[1])


def test_a_phones_extra_pictures_are_not_frames(tmp_path):
    first, preview = Image.fromarray(noise()), Image.new("RGB", (20, 15))
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    assert as_image(tmp_path / "a.jpg").size == (40, 30)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"ome": True}])
def test_pages_written_one_by_one_are_a_stack(tmp_path, dtype, options):
    planes, path = counts(5, 30, 40, dtype=dtype), tmp_path / "a.tif"
    with tifffile.TiffWriter(path, ome=options.get("ome")) as file:
        for plane in planes:
            file.write(plane, metadata=options.get("metadata", {}))
    with pytest.raises(DataError, match="5 pages; --stack"):
        as_image(path)
    for stack, values in {"4": planes[3], "max": planes.max(axis=0)}.items():
        np.testing.assert_array_equal(read_raster(path, "a", stack).values[..., 0], values)


def test_series_of_different_sizes_can_only_be_picked(tmp_path):
    path = tmp_path / "a.tif"
    for shape in ((30, 40), (50, 45)):
        tifffile.imwrite(path, counts(*shape), append=True)
    for stack in (None, "max"):
        with pytest.raises(DataError, match=r"2 planes of different sizes .*--stack N"):
            open_image(path, "a", stack=stack)
    assert open_image(path, "a", stack=2).size == (45, 50)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("layout", ["overviews", "subifds", "thumbnail", "thumbnail first"])
def test_pyramid_levels_and_thumbnails_are_not_planes(tmp_path, layout, dtype):
    values, path = counts(64, 96, dtype=dtype), tmp_path / "a.tif"
    with tifffile.TiffWriter(path, ome=layout == "subifds") as file:
        if layout == "thumbnail first":
            file.write(noise(size=(12, 8)), subfiletype=1)
        file.write(values, subifds=1 if layout == "subifds" else None)
        if layout == "thumbnail":
            file.write(noise(size=(12, 8)), metadata={"name": "Thumbnail"})
        elif layout != "thumbnail first":
            file.write(values[::2, ::2], subfiletype=1)
    assert as_image(path).size == (96, 64)
    np.testing.assert_array_equal(read_raster(path, "a").values[..., 0], values)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True}, {"ome": True}])
def test_a_cut_off_stack_is_unusable(tmp_path, options, compression, dtype):
    planes, path = counts(5, 30, 40, dtype=dtype), tmp_path / "a.tif"
    tifffile.imwrite(path, planes, compression=compression, **options)
    whole = path.read_bytes()
    for end in range(0, int(0.85 * len(whole)), 211):
        with pytest.raises(DataError, match=r"truncated|empty"):
            open_image(put(path, whole[:end]), "a", stack=1)


def test_planes_that_the_metadata_counts_and_the_file_lacks(tmp_path):
    planes, path = counts(5, 30, 40), tmp_path / "a.tif"
    for options in ({"imagej": True}, {"ome": True}):
        tifffile.imwrite(path, planes, **options)
        stated = tifffile.tiffcomment(path)
        tifffile.imwrite(path, planes[:2], description=stated, metadata=None)
        with pytest.raises(DataError, match="planes are missing"):
            open_image(path, "a", stack="max")


@pytest.mark.parametrize(
    ("dtype", "value", "tag"),
    [
        ("f4", np.finfo("f4").min, "-3.4028234663852886e+38"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f4", -3.4e38, "-3.4e+38"),
        ("f8", np.finfo("f8").min, "-1.7976931348623157e+308"),
        ("f4", -99.9, "-99.9"),
        ("f4", np.nan, "nan"),
        ("f4", 0, "0"),
        ("u2", 0, "0"),
        ("u2", 65535, "65535.0"),
        ("i2", -32768, "-32768"),
    ],
)
def test_no_data_is_left_out_of_the_range_and_of_projections(tmp_path, dtype, value, tag):
    values, path = counts(30, 40, dtype=dtype), tmp_path / "a.tif"
    holed = values.copy()
    holed[:5] = value
    tifffile.imwrite(path, holed, extratags=no_data(tag))
    bands = as_image(path).bands
    assert 300 <= bands.low[0] < bands.high[0] < 900
    assert bands.dtype == values.dtype.name
    tifffile.imwrite(path, np.stack([holed, values]), extratags=no_data(tag))
    for stack in ("max", "mean"):
        np.testing.assert_array_equal(read_raster(path, "a", stack).values[..., 0], values)


def test_zero_is_data_unless_the_tag_says_so_and_a_photograph_stays_one(tmp_path):
    values, path = counts(30, 40), tmp_path / "a.tif"
    values[:5] = 0
    for tags in ([], no_data("-9999")):
        tifffile.imwrite(path, values, extratags=tags)
        assert as_image(path).bands.low == (0,)
    tifffile.imwrite(path, np.dstack([noise(), noise()[..., 0] | 255]), extratags=no_data("0"))
    assert as_image(path).bands.is_photo
    np.testing.assert_array_equal(as_image(path).read(), noise())


def deep_file(kind, values, bits):
    if kind == "jp2":
        return imagecodecs.jpeg2k_encode(values, level=0, bitspersample=bits)
    if kind == "avif":
        if "avif" not in features.get_supported():
            pytest.skip("this Pillow reads no AVIF")
        return imagecodecs.avif_encode(values, level=100, bitspersample=bits)
    header = f"{kind}\n# a comment\n40 30\n{2**bits - 1}\n".encode()
    text = " ".join(map(str, values.ravel())).encode()
    return header + (text if kind == "P3" else values.astype(">u2").tobytes())


@pytest.mark.parametrize(
    ("kind", "bits"),
    [("jp2", 16), ("jp2", 12), ("P6", 16), ("P6", 12), ("P3", 16), ("avif", 10), ("avif", 12)],
)
def test_deep_colour_keeps_every_level(tmp_path, kind, bits):
    values = counts(30, 40, 3)
    path = put(tmp_path / "a.jp2", bytes(deep_file(kind, values, bits)))
    image, gain = as_image(path), 2 ** (16 - bits)
    assert (image.bands.dtype, image.bands.is_photo) == ("uint16", False)
    np.testing.assert_allclose(read_raster(path, "a").values / gain, values, atol=0.3)
    np.testing.assert_allclose(image.read(), values * float(gain) / 257, atol=1)


def geotiff(model, *keys, scale=(33550, "d", 3, (0.5, 0.5, 0), True)):
    entries = [n for key, value in [(1024, model), *keys] for n in (key, 0, 1, value)]
    directory = (1, 1, 0, len(entries) // 4, *entries)
    return {"extratags": [scale, (34735, "H", len(directory), directory, True)]}


def imagej(unit, resolution=(4, 4)):
    return {"imagej": True, "resolution": resolution, "metadata": {"unit": unit}}


ROTATED = 34264, "d", 16, (0.3, 0.4, 0, 9, 0.4, -0.3, 0, 9, *[0] * 7, 1), True


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(
    ("options", "micrometres"),
    [
        (imagej("micron"), 0.25),
        (imagej("\\u00B5m"), 0.25),
        (imagej("mm"), 250),
        (imagej("inch", (72, 72)), None),
        (imagej("pixel"), None),
        (imagej("um", (4, 1)), 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.65, "PhysicalSizeY": 0.65}}, 0.65),
        ({"ome": True, "metadata": {"PhysicalSizeX": 80, "PhysicalSizeXUnit": "nm"}}, 0.08),
        ({"ome": True}, None),
        (geotiff(1, (3072, 32633)), 500_000),
        (geotiff(1, (3072, 2263), (3076, 9002)), 152_400),
        (geotiff(1, (3076, 9001), scale=ROTATED), 500_000),
        ({"resolution": (300, 300), "resolutionunit": "centimeter"}, None),
    ],
)
def test_pixel_size_comes_only_from_a_calibration(tmp_path, options, micrometres, dtype):
    tifffile.imwrite(tmp_path / "a.tif", counts(30, 40, dtype=dtype), **options)
    image = as_image(tmp_path / "a.tif").cropped((0, 0, 9, 9)).portable()
    assert image.calibration.micrometres == (micrometres and pytest.approx(micrometres))


def test_an_animated_avif_has_frames(tmp_path):
    path = put(tmp_path / "a.avif", bytes(deep_file("avif", counts(3, 30, 40, 3), 10)))
    with pytest.raises(DataError, match="3 frames; --stack"):
        as_image(path)
    np.testing.assert_array_equal(read_raster(path, "a", "3").values >> 6, counts(3, 30, 40, 3)[2])


@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_a_coloured_mask_gives_the_frame_that_is_picked(tmp_path, name):
    lines = [np.eye(9, k=k, dtype=np.uint8) for k in range(3)]
    first, *rest = (Image.fromarray(line[..., None] * np.uint8([255, 0, 0])) for line in lines)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    np.testing.assert_array_equal(read_values(tmp_path / name, stack=2).values > 0, lines[1])
