"""Small data files for the tests to read."""

import json

import numpy as np
from PIL import Image

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions

SIZE = (40, 30)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def noise(seed=0, size=SIZE):
    return np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)


def photos(root, *names):
    return [put(root / name, noise(seed)) for seed, name in enumerate(names)]


def rotated_photo(path, orientation, pixels=None):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise() if pixels is None else pixels).save(path, exif=exif)
    return path


def blob(value=1, size=SIZE):
    mask = np.zeros(size[::-1], np.uint8)
    mask[size[1] // 3 : 2 * size[1] // 3, size[0] // 4 : 3 * size[0] // 4] = value
    return mask


def paletted(indices):
    picture = Image.fromarray(indices)
    picture.putpalette(noise(size=(256, 1)).tobytes())
    return picture


def bndbox(*corners):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    return f"<bndbox>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in tags)}</bndbox>"


def voc_object(corners=(5, 6, 20, 21), name="cat", extra=""):
    return f"<object><name>{name}</name>{extra}{bndbox(*corners)}</object>"


def voc_xml(*objects, size=SIZE, filename="a.png"):
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{stated}{''.join(objects)}</annotation>"


def voc_folder(root, *stems, xml=None):
    photos(root / "JPEGImages", *(f"{stem}.png" for stem in stems))
    for stem in stems:
        put(root / "Annotations" / f"{stem}.xml", xml or voc_xml(voc_object()))
    return root


def coco_json(names, categories, annotations):
    """`names` and `categories` are by id."""
    return json.dumps(
        {
            "images": [
                {"id": key, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
                for key, name in names.items()
            ],
            "categories": [{"id": key, "name": name} for key, name in categories.items()],
            "annotations": [{"id": n, **item} for n, item in enumerate(annotations, start=1)],
        }
    )


def load(task, root, split=None, **options):
    return open_data(task, root, ReadOptions(**options)).load(split)


def names(dataset):
    return [sample.image.name for sample in dataset.samples]


def boxes(dataset, place=0):
    return dataset.samples[place].objects.boxes.tolist()


def noted(notes, text):
    return any(text in note for note in notes)
