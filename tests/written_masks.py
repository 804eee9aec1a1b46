"""Writing masks as `predict` does, from arrays."""

from visionstruct.datasets.predictions.masks import (
    FOLDER_NAME,
    PngFolder,
    class_pixels,
    figure_pixels,
)


def write_pngs(out, name, images, pictures):
    folder = PngFolder(out, name, images)
    for place, pixels in zip(range(len(images)), pictures, strict=True):
        folder.write(place, pixels)
    return folder.path


def write_masks(out, images, masks):
    return write_pngs(out, FOLDER_NAME, images, map(figure_pixels, masks))


def write_class_masks(out, images, labels, legend):
    return write_pngs(out, FOLDER_NAME, images, (class_pixels(one, legend) for one in labels))
