"""Images of any common kind, as 8-bit RGB arrays."""

import hashlib
import io
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

ImageLike = "ImageSource | str | os.PathLike[str] | np.ndarray | Image.Image"


@dataclass(frozen=True, eq=False)
class ImageSource:
    """An image that is decoded when needed, so that a data set need not fit in memory."""

    name: str  # the path relative to the folder given, with forward slashes
    content: Path | bytes | np.ndarray
    size: tuple[int, int]  # width and height of what `read` returns at full size
    upright: bool = True  # whether the EXIF rotation is applied
    crop: tuple[int, int, int, int] | None = None

    def read(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """The picture as (height, width, 3) uint8, resampled to `size` (width, height) if given."""
        if isinstance(self.content, np.ndarray):
            picture = Image.fromarray(self.content)
        else:
            source = io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content
            picture = Image.open(source)
            if self.upright:
                picture = ImageOps.exif_transpose(picture)
        picture = picture.convert("RGB")
        if self.crop:
            picture = picture.crop(self.crop)
        # Saved models depend on this filter.
        return np.asarray(picture.resize(size or self.size, Image.Resampling.BICUBIC))

    @cached_property
    def digest(self) -> str:
        """Identifies the picture by its content, whatever its name."""
        content = self.portable().content
        data = content.tobytes() if isinstance(content, np.ndarray) else content
        assert isinstance(data, bytes)
        view = repr((self.size, self.upright, self.crop)).encode()
        return hashlib.sha256(view + data).hexdigest()[:24]

    def portable(self) -> "ImageSource":
        """The same image with its bytes inside, for a machine that cannot see the file."""
        if isinstance(self.content, Path):
            return replace(self, content=self.content.read_bytes())
        return self


def as_image(image: "ImageSource | str | os.PathLike[str] | np.ndarray | Image.Image") -> ImageSource:
    """Take a path, an array or a Pillow image."""
    if isinstance(image, ImageSource):
        return image
    if isinstance(image, str | os.PathLike):
        with Image.open(image) as picture:
            return ImageSource(Path(image).name, Path(image), picture.size)
    pixels = np.asarray(image)
    return ImageSource("array", pixels, (pixels.shape[1], pixels.shape[0]))
