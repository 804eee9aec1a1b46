import io

import numpy as np
import pytest
from PIL import Image, ImageFilter
from pycocotools import mask as coco_mask

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.masks.mask import as_mask
from visionstruct.datasets.records import VOID
from visionstruct.errors import DataError

from .builders import (
    blob,
    coco_json,
    load,
    noise,
    noted,
    paletted,
    photos,
    put,
    rotated_photo,
)


def read(root, *masks, suffix="png", **options):
    for n, mask in enumerate(masks):
        photos(root, f"images/{n}.png")
        put(root / f"masks/{n}.{suffix}", mask)
    return [sample.mask.read().tolist() for sample in load("segment", root, **options).samples]


def with_top(mask, value):
    mask = mask.copy()
    mask[:2] = value
    return mask


def ringing(mask):
    stream = io.BytesIO()
    Image.fromarray(mask).save(stream, "JPEG", quality=60)
    return np.asarray(Image.open(stream))


def white_first():
    picture = Image.fromarray(1 - blob())
    picture.putpalette([255, 255, 255, 0, 0, 0])
    return picture


INSTANCES = blob() * np.arange(1, 41, dtype=np.uint8)
BLOB, BLOB_WITH_VOID = blob().tolist(), with_top(blob(), VOID).tolist()


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (blob(), "png"),
        (blob(255), "bmp"),
        (blob() > 0, "png"),
        (np.dstack([blob(255)] * 3), "png"),
        (np.dstack([blob(128), blob(0), blob(0)]), "png"),
        (np.dstack([blob(0)] * 3 + [blob(255)]), "png"),
        (blob(255), "jpg"),
        (ringing(blob(255)), "png"),
        (Image.fromarray(blob(255)).filter(ImageFilter.GaussianBlur(0.6)), "png"),
        (INSTANCES, "png"),
        (INSTANCES.astype(np.uint16) * 1000, "png"),
        (blob().astype(np.float32), "tif"),
        (white_first(), "png"),
    ],
)
def test_every_encoding_gives_the_same_foreground(tmp_path, mask, suffix):
    assert read(tmp_path, mask, suffix=suffix) == [BLOB]


def test_masks_of_ones_and_of_255s_can_mix(tmp_path):
    assert read(tmp_path, blob(), blob(255)) == [BLOB, BLOB]


def test_all_background_and_all_foreground_are_valid(tmp_path):
    empty, full = read(tmp_path, blob(0), blob(0) + 255)
    assert (np.max(empty), np.min(full), np.max(full)) == (0, 1, 1)


def test_voc_palette(tmp_path):
    indices = with_top(blob(15), 255)
    indices[-1] = 12
    photos(tmp_path, "JPEGImages/a.jpg", "JPEGImages/unsegmented.jpg")
    put(tmp_path / "SegmentationClass/a.png", paletted(indices))
    put(tmp_path / "SegmentationObject/a.png", paletted(blob()))
    put(tmp_path / "ImageSets/Segmentation/train.txt", "a")
    put(tmp_path / "ImageSets/Main/train.txt", "a\nunsegmented")
    for chosen in ("person", "15", "person,cat"):
        (sample,) = load("segment", tmp_path, "train", foreground=(chosen,)).samples
        assert sample.mask.read().tolist() == BLOB_WITH_VOID
    assert load("segment", tmp_path, "train").samples[0].mask.read()[-1].all()
    with pytest.raises(DataError, match=r"--foreground .* aeroplane, .* got 'people'"):
        load("segment", tmp_path, foreground=("people",))
    with pytest.raises(DataError, match="no mask holds --foreground cat"):
        load("segment", tmp_path, foreground=("cat",))


def test_255_is_decided_once_for_all_splits(tmp_path):
    photos(tmp_path, "train/images/a.png", "test/images/a.png")
    put(tmp_path / "train/masks/a.png", with_top(blob(), 255))
    put(tmp_path / "test/masks/a.png", blob(255))
    test = load("segment", tmp_path, "test")
    assert test.samples[0].mask.read().tolist() == blob(VOID).tolist()
    assert noted(test.notes, "255 is void")
    assert load("segment", tmp_path, "test", void=("none",)).samples[0].mask.read().tolist() == BLOB


def test_an_ambiguous_255_names_the_options(tmp_path):
    with pytest.raises(DataError, match=r"0, 128, 255.*--void.*--foreground"):
        read(tmp_path, with_top(blob(255), 128))
    assert read(tmp_path, void=("128",), foreground=("255",)) == [BLOB_WITH_VOID]
    assert read(tmp_path, void=("128",)) == [BLOB_WITH_VOID]


def test_trimaps(tmp_path):
    assert read(tmp_path, with_top(2 - blob(), 3)) == [BLOB_WITH_VOID]
    with pytest.raises(DataError, match=r"1, 2, 3 .*--foreground.*--void"):
        read(tmp_path, with_top(1 + blob(), 3))
    assert read(tmp_path, foreground=("2",), void=("3",)) == [BLOB_WITH_VOID]


def test_colours_and_black_objects_can_be_chosen(tmp_path):
    colours = np.dstack([blob(255), with_top(blob(0), 200), blob(0)])
    assert read(tmp_path, colours, foreground=("#ff0000",)) == [BLOB]
    assert read(tmp_path, 255 - blob(255), foreground=("0",)) == [BLOB]
    assert noted(load("segment", tmp_path).notes, "--foreground 0")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a{}.jpg", "masks/a{}.png"),
        ("images/a{}.jpg", "masks/a{}.jpg.png"),
        ("a{}.png", "a{}_mask.png"),
        ("a{}.png", "a{}_outline.png"),
        ("a{}.jpg", "a{}.png"),
        ("p{0}/p{0}_photo/p{0}.bmp", "p{0}/p{0}_lesion/p{0}_lesion.bmp"),
        ("image-{}.jpg", "mask-{}.png"),
        ("images/img{}.jpg", "gt/seg00{}.png"),
        ("images/c{}/1.jpg", "masks/c{}/1.png"),
        ("rgb/a{}.jpg", "figure_ground/a{}.jpg"),
    ],
)
def test_pairing(tmp_path, image, mask):
    truth = {image.format(n): np.roll(blob(), n, axis=1) for n in (1, 7, 10)}
    photos(tmp_path, *truth)
    for n in (1, 7, 10):
        put(tmp_path / mask.format(n), truth[image.format(n)] * 255)
    found = {s.image.name: s.mask.read().tolist() for s in load("segment", tmp_path).samples}
    assert found == {name: mask.tolist() for name, mask in truth.items()}


def test_images_without_one_mask_are_unusable(tmp_path):
    photos(tmp_path / "images", "a.png", "b.png", "c.png", "c.jpg")
    for name in ("a.png", "c.png", "d.png"):
        put(tmp_path / "masks" / name, blob())
    dataset = load("segment", tmp_path, skip_bad=True)
    assert [item.cause[:11] for item in dataset.unusable] == ["has no mask", *["cannot be p"] * 2]
    assert noted(dataset.notes, "masks without an image, left out: 1 (masks/d.png)")


def test_unclear_sibling_folders_name_the_options(tmp_path):
    put(tmp_path / "first/a.png", blob(200))
    put(tmp_path / "second/a.png", blob())
    with pytest.raises(DataError, match="--images and --masks"):
        open_data("segment", tmp_path)
    dataset = load("segment", None, images=tmp_path / "first", masks=tmp_path / "second")
    assert dataset.samples[0].mask.read().tolist() == BLOB


def test_a_photograph_is_no_mask(tmp_path):
    with pytest.raises(DataError, match="more than two levels"):
        read(tmp_path / "lossy", noise()[..., 0], suffix="jpg")
    with pytest.raises(DataError, match="many colours"):
        read(tmp_path / "lossless", noise(size=(200, 150)))


def test_annotations_that_are_given_win_over_mask_files(tmp_path):
    coco_folder(tmp_path, {"segmentation": [[10, 10, 30, 10, 30, 20, 10, 20]]})
    put(tmp_path / "masks/a.png", blob(0))
    (sample,) = load("segment", tmp_path, annotations=tmp_path / "truth.json").samples
    assert sample.mask.read().tolist() == BLOB


def test_another_size_is_noted_and_another_aspect_is_unusable(tmp_path):
    read(tmp_path, blob(size=(80, 60)))
    assert noted(load("segment", tmp_path).notes, "another size than their image, resized: 1")
    with pytest.raises(DataError, match=r"0.png: the mask is 30×30, but its image is 40×30"):
        read(tmp_path, blob(size=(30, 30)))


@pytest.mark.parametrize("size", [(40, 30), (30, 40)])
def test_the_mask_settles_the_rotation(tmp_path, size):
    rotated_photo(tmp_path / "images/a.jpg", 6)
    put(tmp_path / "masks/a.png", blob(size=size))
    assert load("segment", tmp_path).samples[0].image.size == size


def coco_folder(root, *annotations):
    photos(root, "a.png")
    items = [{"image_id": 1, "category_id": 1, **item} for item in annotations]
    put(root / "truth.json", coco_json({1: "a.png"}, {1: "cat", 2: "dog"}, items))
    return root


@pytest.mark.parametrize(
    "segmentation",
    [
        [[10, 10, 30, 10, 30, 20, 10, 20], [1, 1, 2, 2]],
        {"size": [30, 40], "counts": [310, *[10, 20] * 19, 10, 310]},
        {"size": [30, 40], "counts": coco_mask.encode(blob().copy("F"))["counts"].decode()},
    ],
)
def test_coco_regions_with_crowds_as_void(tmp_path, segmentation):
    crowd = {"iscrowd": 1, "segmentation": [[0, 0, 40, 0, 40, 2, 0, 2]]}
    dog = {"category_id": 2, "segmentation": [[0, 25, 9, 25, 9, 30]]}
    coco_folder(tmp_path, {"segmentation": segmentation}, crowd, dog)
    (sample,) = load("segment", tmp_path, foreground=("cat",)).samples
    assert sample.mask.read().tolist() == BLOB_WITH_VOID
    assert load("segment", tmp_path).samples[0].mask.read()[26, 7] == 1


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([], "no segmentation"),
        ([[0, 0, 1e8, 0, 5, 5]], "far outside"),
        ({"size": [30, 40], "counts": [5, 5]}, "do not cover"),
        ({"size": [30, 40], "counts": "5o"}, "do not cover"),
        ({"size": [3, 4], "counts": [12]}, "another size"),
    ],
)
def test_bad_coco_regions_are_named(tmp_path, segmentation, cause):
    with pytest.raises(DataError, match=f"annotation 1 of a.png .*{cause}"):
        load("segment", coco_folder(tmp_path, {"segmentation": segmentation}))


def test_as_mask(tmp_path):
    path = put(tmp_path / "a.png", blob(255))
    for given in (blob() > 0, blob(), blob(255), blob() * 1.0, BLOB, path, as_mask(blob())):
        assert as_mask(given).read().tolist() == BLOB
    assert as_mask(np.dstack([blob(255)] * 3)).read().tolist() == BLOB
    assert as_mask(BLOB_WITH_VOID).read().tolist() == BLOB_WITH_VOID
    for given in (noise(), blob() - 1.0, blob() + 1, np.full((2, 2), np.nan), None):
        with pytest.raises(DataError, match="a mask"):
            as_mask(given)
