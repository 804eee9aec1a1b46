import io
import struct
import zlib

import numpy as np
import pytest
from found_images import find_images
from PIL import Image, ImageOps

from visionstruct.datasets.images.opening import as_image, open_image
from visionstruct.errors import DataError

from .builders import noise, photos, put, rotated_photo

GREY = np.kron(np.array([[0, 255], [255, 255], [0, 0]], np.uint8), np.ones((16, 16), np.uint8))
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def rgb(grey):
    return np.dstack([grey] * 3)


@pytest.mark.parametrize(
    ("mode", "format", "name"),
    [
        ("L", "PNG", "a.png"),
        ("P", "PNG", "a.png"),
        ("RGBA", "PNG", "a.png"),
        ("LA", "PNG", "a.png"),
        ("1", "PNG", "a.png"),
        ("CMYK", "JPEG", "a.jpg"),
        ("CMYK", "TIFF", "a.tif"),
        ("RGB", "JPEG", "a.JPG"),
        ("RGB", "BMP", "a.bmp"),
        ("L", "PPM", "a.pgm"),
        ("RGB", "WEBP", "a.webp"),
        ("RGB", "PNG", "a.jpg"),
    ],
)
def test_every_mode_and_format_gives_the_same_picture(tmp_path, mode, format, name):
    Image.fromarray(GREY).convert(mode).save(tmp_path / name, format, lossless=True, quality=100)
    (image,), unusable = find_images([tmp_path])
    assert not unusable
    np.testing.assert_array_equal(image.read(), rgb(GREY))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_are_scaled_by_depth(tmp_path, name):
    image = as_image(put(tmp_path / name, RAMP.astype(np.uint16) * 257))
    np.testing.assert_array_equal(image.read(), rgb(RAMP))


@pytest.mark.parametrize(
    "given",
    [
        RAMP,
        RAMP[..., None],
        RAMP / 255,
        RAMP.astype(np.uint16) * 257,
        RAMP.astype(np.int64),
        np.dstack([rgb(RAMP), np.full_like(RAMP, 255)]),
        Image.fromarray(RAMP).convert("P"),
    ],
)
def test_arrays_and_pillow_images(given):
    np.testing.assert_array_equal(as_image(given).read(), rgb(RAMP))


def test_bool_is_black_and_white_and_transparency_is_white():
    np.testing.assert_array_equal(as_image(GREY > 0).read(), rgb(GREY))
    assert (as_image(np.zeros((2, 2, 4), np.uint8)).read() == 255).all()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.full((4, 4), np.nan), "nan"),
        (RAMP * 1.0, "0 to 1"),
        (np.zeros((3, 8, 8)), "channels"),
        (np.zeros((0, 4)), "shaped"),
        (None, "path"),
        ("no such.png", "No such file"),
    ],
)
def test_what_is_no_image_is_refused(given, cause):
    with pytest.raises(DataError, match=cause):
        as_image(given).read()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_or_ignored(tmp_path, name, orientation):
    with Image.open(rotated_photo(tmp_path / "reference.png", orientation)) as reference:
        upright = np.asarray(ImageOps.exif_transpose(reference))
    path = rotated_photo(tmp_path / name, orientation)
    np.testing.assert_array_equal(as_image(path).read(), upright)
    np.testing.assert_array_equal(open_image(path, name, "ignore").read(), noise())


@pytest.mark.parametrize(("orientation", "size"), [(6, (30, 40)), (0, (40, 30)), (9, (40, 30))])
def test_invalid_orientation_means_none(tmp_path, orientation, size):
    assert as_image(rotated_photo(tmp_path / "a.jpg", orientation)).size == size


def test_broken_files_are_listed_with_their_causes(tmp_path):
    for path in photos(tmp_path, "cut.jpg", "cut.png", "good.png")[:2]:
        path.write_bytes(path.read_bytes()[:-300])
    put(tmp_path / "empty.png", b"")
    put(tmp_path / "page.jpg", "<html>")
    images, unusable = find_images([tmp_path, tmp_path / "gone.png"])
    assert [image.name for image in images] == ["good.png"]
    causes = ["truncated", "truncated", "empty", "not an image", "No such file"]
    assert all(cause in item.cause for cause, item in zip(causes, unusable, strict=True))
    assert unusable[2].file == str(tmp_path / "empty.png")


def test_fifty_megapixels_and_eight_by_eight(tmp_path):
    large = as_image(put(tmp_path / "large.jpg", Image.new("L", (8660, 5774), 90)))
    assert large.size == (8660, 5774)
    np.testing.assert_array_equal(large.read((30, 20)), np.full((20, 30, 3), 90))
    assert as_image(put(tmp_path / "tiny.png", noise(size=(8, 8)))).read((64, 64)).shape[0] == 64


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    stream = io.BytesIO()
    Image.new("L", (1, 1)).save(stream, "PNG")
    png = stream.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    put(tmp_path / "a.png", png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(DataError, match="limit of 150 million pixels"):
        as_image(tmp_path / "a.png")


def test_a_file_its_bytes_and_its_array_resample_alike(tmp_path):
    image = as_image(put(tmp_path / "a.png", noise()))
    expected = Image.fromarray(noise()).resize((13, 9), Image.Resampling.BICUBIC)
    for source in (image, image.portable(), as_image(noise())):
        np.testing.assert_array_equal(source.read((13, 9)), expected)


def test_names_are_unique_across_arguments(tmp_path):
    photos(tmp_path, "cats/1.png", "dogs/1.png", "dogs/old/2.png")
    images, _ = find_images([tmp_path / "dogs"])
    assert [image.name for image in images] == ["1.png", "old/2.png"]
    images, _ = find_images([tmp_path / "cats", tmp_path / "dogs", tmp_path / "cats/1.png"])
    assert [image.name for image in images] == ["cats/1.png", "dogs/1.png", "dogs/old/2.png"]
