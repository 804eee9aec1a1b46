"""Synthetic scenes with exact labels, composed from the photographs inside scikit-image."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.records import Objects

_Random = np.random.Generator
_Colour = tuple[int, int, int]

_BICUBIC = Image.Resampling.BICUBIC
_OVERSAMPLING = 2  # scenes are drawn larger and then reduced, for soft edges
_COATS = ((126, 76, 44), (98, 62, 42), (160, 120, 76), (70, 52, 44), (138, 92, 58))
_FIELDS = ((100, 130, 70), (122, 138, 76), (84, 116, 74), (150, 144, 90))
_SKIES = ((92, 150, 216), (124, 168, 214), (140, 156, 196))
_HORIZONS = ((222, 234, 242), (250, 224, 190), (236, 232, 220))
_TABLES = ((86, 122, 134), (104, 132, 104), (182, 164, 134), (96, 104, 138), (150, 120, 96))
_CARDS = ((236, 228, 206), (178, 62, 40), (214, 176, 84), (70, 96, 140), (176, 180, 184))
_METALS = ((168, 136, 66), (146, 150, 154), (160, 116, 74))
_COIN_CIRCLES = ((334, 43, 28), (347, 186, 30), (46, 260, 27), (172, 261, 27), (271, 119, 24))


def horse_scenes(
    count: int, size: Size = (160, 120), seed: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Draw RGB images of a horse in a field.

    Parameters
    ----------
    count : int
    size : (width, height)
    seed : int

    Returns
    -------
    images, masks : lists of arrays
        The masks hold 0 and 1.

    Examples
    --------
    >>> images, masks = horse_scenes(2)
    >>> images[0].shape
    (120, 160, 3)
    """
    scenes = [_horse_scene(size, np.random.default_rng([seed, n])) for n in range(count)]
    return [image for image, _ in scenes], [mask for _, mask in scenes]


def table_scenes(
    count: int, size: Size = (192, 144), seed: int = 0
) -> tuple[list[np.ndarray], list[Objects]]:
    """Draw RGB images of up to three cups and coins, among cards on a table.

    Parameters
    ----------
    count : int
    size : (width, height)
    seed : int

    Returns
    -------
    images : list of arrays
    objects : list of Objects

    Examples
    --------
    >>> images, objects = table_scenes(2)
    >>> images[0].shape
    (144, 192, 3)
    """
    scenes = [_table_scene(size, np.random.default_rng([seed, n])) for n in range(count)]
    return [image for image, _ in scenes], [objects for _, objects in scenes]


def _horse_scene(size: Size, random: _Random) -> tuple[np.ndarray, np.ndarray]:
    width, height = canvas = (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING)
    scene = _landscape(canvas, random)
    shape = ImageOps.invert(_photograph("horse")).rotate(random.uniform(-7, 7), _BICUBIC, True)
    shape = shape.crop(shape.getbbox())
    if random.random() < 0.5:
        shape = ImageOps.mirror(shape)
    scale = random.uniform(0.58, 0.84) * min(width / shape.width, height / shape.height)
    shape = shape.resize((round(shape.width * scale), round(shape.height * scale)), _BICUBIC)
    left = int(random.integers(width - shape.width + 1))
    top = round((height - shape.height) * random.uniform(0.6, 0.92))

    shadow = Image.new("L", canvas)
    hooves = top + shape.height
    outline = (left, hooves - 0.06 * height, left + shape.width, hooves + 0.02 * height)
    ImageDraw.Draw(shadow).ellipse(outline, 90)
    scene.paste((20, 30, 20), mask=shadow.filter(ImageFilter.GaussianBlur(height / 60)))
    fur = _patch(_photograph("cat").crop((190, 0, 300, 100)), shape.size, random)
    rounded = Image.blend(fur, shape.filter(ImageFilter.GaussianBlur(height / 30)), 0.35)
    scene.paste(_tinted(rounded, _pick(_COATS, random), 0.6), (left, top), shape)
    mask = Image.new("L", canvas)
    mask.paste(shape, (left, top))
    return _developed(scene, random), (np.asarray(mask.reduce(_OVERSAMPLING)) > 127).astype("u1")


def _landscape(canvas: Size, random: _Random) -> Image.Image:
    width, height = canvas
    horizon = height * random.uniform(0.42, 0.62)
    fade = Image.linear_gradient("L").resize((width, round(horizon)))
    scene = Image.new("RGB", canvas)
    scene.paste(ImageOps.colorize(fade, _pick(_SKIES, random), _pick(_HORIZONS, random)))
    clouds = Image.fromarray(random.normal(10, 90, (9, 6)).clip(0, 220).astype(np.uint8))
    scene.paste("white", mask=clouds.resize(canvas, _BICUBIC))
    for texture, colour, level, relief, contrast in (
        ("gravel", (104, 128, 140), horizon - 0.06 * height, 0.06, 0.15),
        ("grass", _pick(_FIELDS, random), horizon - 0.02 * height, 0.015, 0.5),
    ):
        waves = np.linspace(0, random.uniform(3, 8), width) + random.uniform(0, 7)
        ridge = level - relief * height * (np.sin(waves) + 0.4 * np.sin(2.3 * waves))
        below = Image.fromarray(np.arange(height)[:, None] > ridge)
        ground = _tinted(_patch(_photograph(texture), canvas, random), colour, contrast)
        scene.paste(ground, mask=below)
    for _ in range(random.integers(4)):  # boulders, in nearly a horse's colours
        extent = max(2, round(height * random.uniform(0.1, 0.2)))
        stone = _patch(_photograph("gravel"), (extent * 3 // 2, extent), random)
        dome = Image.new("L", stone.size)
        ImageDraw.Draw(dome).ellipse((0, 0, stone.width - 1, 1.5 * extent), 255)
        corner = int(random.integers(width)) - extent, round(random.uniform(horizon, height))
        scene.paste(
            _tinted(stone, _pick(((142, 116, 92), (126, 120, 112)), random), 0.6), corner, dome
        )
    return scene


def _table_scene(size: Size, random: _Random) -> tuple[np.ndarray, Objects]:
    canvas = (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING)
    texture = _photograph(("brick", "gravel", "grass")[random.integers(3)])
    scene = _tinted(_patch(texture, canvas, random), _pick(_TABLES, random), 0.35)
    for _ in range(random.integers(1, 4)):
        sides = np.maximum(1, random.uniform(0.18, 0.4, 2) * min(canvas)).astype(int).tolist()
        paper = _tinted(_patch(_photograph("gravel"), sides, random), _pick(_CARDS, random), 0.12)
        card = paper.convert("RGBA").rotate(random.uniform(0, 90), _BICUBIC, True)
        _lay(scene, card, *(int(random.integers(side)) - card.width // 2 for side in canvas))
    boxes, labels = np.zeros((0, 4)), list[str]()
    for _ in range(random.choice(4, p=(0.1, 0.25, 0.35, 0.3))):
        label = "cup" if random.random() < 0.5 else "coin"
        thing, low, high = (
            (_cup(random), 0.34, 0.56) if label == "cup" else (_coin(random), 0.24, 0.4)
        )
        scale = random.uniform(low, high) * min(canvas) / thing.height
        extent = np.maximum(1, np.multiply(thing.size, scale)).astype(int)
        for _ in range(20):
            corner = random.integers(np.subtract(canvas, extent) + 1)
            box = np.array([*corner, *(corner + extent)])
            if not ((box[:2] < boxes[:, 2:]) & (box[2:] > boxes[:, :2])).all(axis=1).any():
                _lay(scene, thing.resize(tuple(extent), _BICUBIC), *corner.tolist())
                boxes, labels = np.vstack([boxes, box]), [*labels, label]
                break
    objects = Objects(np.rint(boxes / _OVERSAMPLING), tuple(labels), np.zeros(len(labels), bool))
    return _developed(scene, random), objects


def _cup(random: _Random) -> Image.Image:
    cup = _cut_out_cup().rotate(random.uniform(-12, 12), _BICUBIC, True)
    cup = cup.crop(cup.getbbox())
    return ImageOps.mirror(cup) if random.random() < 0.5 else cup


@cache
def _cut_out_cup() -> Image.Image:
    cup = _photograph("coffee", "RGB").convert("RGBA")
    outline = Image.new("L", cup.size)
    ImageDraw.Draw(outline).ellipse((78, 68, 479, 388), 255)  # the saucer
    ImageDraw.Draw(outline).ellipse((172, 18, 409, 208), 255)  # the rim
    cup.putalpha(outline)
    return cup.crop(outline.getbbox()).reduce(2)


def _coin(random: _Random) -> Image.Image:
    x, y, radius = _COIN_CIRCLES[random.integers(len(_COIN_CIRCLES))]
    face = _photograph("coins").crop((x - radius, y - radius, x + radius, y + radius))
    face = face.resize((128, 128), _BICUBIC).rotate(random.uniform(0, 360), _BICUBIC)
    coin = _tinted(face, _pick(_METALS, random), 0.8)
    disc = Image.new("L", coin.size)
    ImageDraw.Draw(disc).ellipse((1, 1, 126, 126), 255)
    coin.putalpha(disc)
    return coin


def _lay(scene: Image.Image, thing: Image.Image, left: int, top: int) -> None:
    """Put a cut-out on the table, with its shadow."""
    blur = max(1, scene.height // 70)
    shadow = ImageOps.expand(thing.getchannel("A").point(lambda alpha: alpha // 2), 3 * blur)
    shadow = shadow.filter(ImageFilter.GaussianBlur(blur))
    scene.paste((10, 10, 16), (left - 2 * blur, top - 2 * blur), shadow)
    scene.paste(thing, (left, top), thing)


def _developed(scene: Image.Image, random: _Random) -> np.ndarray:
    """Simulate a camera: shrink the scene to its final size, and add exposure changes and noise."""
    scene = ImageEnhance.Brightness(scene.reduce(_OVERSAMPLING)).enhance(random.uniform(0.88, 1.1))
    pixels = np.asarray(scene)
    return (pixels + random.integers(-3, 4, pixels.shape)).clip(0, 255).astype(np.uint8)


@cache
def _photograph(name: str, mode: str = "L") -> Image.Image:
    from skimage import data

    return Image.fromarray(getattr(data, name)()).convert(mode)


def _patch(texture: Image.Image, size: Size, random: _Random) -> Image.Image:
    scale = random.uniform(0.6, 0.95) * min(texture.width / size[0], texture.height / size[1], 2)
    width, height = size[0] * scale, size[1] * scale
    left, top = random.uniform(0, texture.width - width), random.uniform(0, texture.height - height)
    return texture.resize(size, Image.Resampling.BILINEAR, (left, top, left + width, top + height))


def _tinted(grey: Image.Image, colour: _Colour, contrast: float) -> Image.Image:
    levels = 1 + contrast * np.linspace(-1, 1, 256)
    table = np.outer(colour, levels).clip(0, 255).astype(int).ravel().tolist()
    return ImageOps.autocontrast(grey, 1).convert("RGB").point(table)


def _pick(colours: tuple[_Colour, ...], random: _Random) -> _Colour:
    """Pick one of the colours, and vary it slightly."""
    red, green, blue = (colours[random.integers(len(colours))] + random.integers(-8, 9, 3)).tolist()
    return min(red, 255), min(green, 255), min(blue, 255)
