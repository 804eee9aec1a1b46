"""Full-size pictures beside a page, for zooming into the images that it holds only shrunk."""

import io
import math
from pathlib import Path

from PIL import Image

from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource
from visionstruct.report.overlays import Views

MOST_PIXELS = 300_000_000  # the total for one page, which bounds the time and the disk space
LONGEST_SIDE = 16_384  # the longest side that a browser decodes


class Originals:
    def __init__(self) -> None:
        self._cards, self._pixels = list[tuple[ImageSource, Views]](), 0

    def __len__(self) -> int:
        return len(self._cards)

    def add(self, image: ImageSource, views: Views) -> int | None:
        """Keep an image for zooming, and return its number. Returns None if there is no room."""
        if self._pixels + math.prod(image.size) > MOST_PIXELS or max(image.size) > LONGEST_SIDE:
            return None
        self._pixels += math.prod(image.size)
        self._cards.append((image, views))
        return len(self._cards) - 1

    def write(self, page: Path) -> None:
        """Write the pictures: N.jpg is a photo, and N-K.png the layer of its view K."""
        outputs = Outputs(page.parent)
        for number, (image, views) in enumerate(self._cards):
            pictures = {".jpg": Image.fromarray(displayable(image).read())}
            pictures |= {f"-{k}.png": v.layer for k, v in enumerate(views(image.size)) if v.layer}
            for ending, picture in pictures.items():
                kind = "JPEG" if ending == ".jpg" else "PNG"
                picture.save(
                    content := io.BytesIO(), kind, quality=92, subsampling=0, compress_level=1
                )
                outputs.write(f"{folder_of(page)}/{number}{ending}", content.getvalue())


def folder_of(page: Path) -> str:
    """Return the pictures' folder, which is hidden so that no reader takes them for data."""
    return f".{page.stem}-pictures"
