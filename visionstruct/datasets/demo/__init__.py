"""The demo's data, which needs no download: handwritten digits and synthetic scenes."""

from pathlib import Path

import numpy as np
from PIL import Image

from visionstruct.datasets.demo.cell_scenes import cell_scenes, strokes_on
from visionstruct.datasets.demo.scenes import horse_scenes, table_scenes
from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.predictions.voc_xml import write_voc_xml
from visionstruct.datasets.records import TaskName
from visionstruct.errors import OptionError

__all__ = ["cell_scenes", "digit_images", "horse_scenes", "table_scenes", "write_demo_data"]


def digit_images(
    count: int, size: Size = (32, 32), seed: int = 0
) -> tuple[list[np.ndarray], list[str]]:
    """Draw distinct grey images from scikit-learn's digits, taking 0 to 9 in turn.

    Parameters
    ----------
    count : int
    size : (width, height)
    seed : int

    Returns
    -------
    images : list of arrays
    labels : list of str

    Examples
    --------
    >>> digit_images(3)[1]
    ['0', '1', '2']
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    random = np.random.default_rng(seed)
    by_digit = [random.permutation(digits.images[digits.target == digit]) for digit in range(10)]
    if count > (most := 10 * min(map(len, by_digit))):
        raise OptionError(f"there are only {most} digits to give, not {count}")
    inked = [(255 - by_digit[n % 10][n // 10] * 255 / 16).astype(np.uint8) for n in range(count)]
    images = [np.array(Image.fromarray(i).resize(size, Image.Resampling.BICUBIC)) for i in inked]
    return images, [str(n % 10) for n in range(count)]


def write_demo_data(out: Path, seed: int = 0) -> dict[TaskName, Path]:
    """Write a data set for each task, with train and test splits.

    Parameters
    ----------
    out : Path
    seed : int

    Returns
    -------
    dict
        The folder of each task.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     write_demo_data(Path(folder))["localize"].name
    'tables'
    """
    folders: dict[TaskName, Path] = {
        "classify": out / "digits",
        "segment": out / "horses",
        "localize": out / "tables",
    }
    for n, (image, label) in enumerate(zip(*digit_images(400, seed=seed), strict=True)):
        _save(image, folders["classify"] / _split(n, 300) / label / f"digit-{n:03}.png")
    for n, (image, mask) in enumerate(zip(*horse_scenes(56, seed=seed), strict=True)):
        folder = folders["segment"] / _split(n, 40)
        _save(image, folder / "images" / f"horse-{n:02}.png")
        _save(mask * 255, folder / "masks" / f"horse-{n:02}.png")
    for n, (image, objects) in enumerate(zip(*table_scenes(84, seed=seed), strict=True)):
        folder, name = folders["localize"] / _split(n, 60), f"table-{n:02}"
        _save(image, folder / "images" / f"{name}.png")
        source = ImageSource(f"{name}.png", image, (image.shape[1], image.shape[0]))
        write_voc_xml(folder / "annotations" / f"{name}.xml", source, objects.labels, objects.boxes)
    return folders


def write_cell_data(folder: Path, seed: int = 0) -> None:
    """Write cells with numbered masks in two splits, and the folder `strokes` beside them."""
    for n, (image, mask) in enumerate(zip(*cell_scenes(24, seed=seed), strict=True)):
        name = f"cell-{n:02}.png"
        _save(image, folder / _split(n, 16) / "images" / name)
        _save(mask, folder / _split(n, 16) / "masks" / name)
        if n < 2:
            _save(image, folder.with_name("strokes") / "images" / name)
            _save(strokes_on(mask), folder.with_name("strokes") / "labels" / name)


def _split(place: int, training_count: int) -> str:
    return "train" if place < training_count else "test"


def _save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
