"""The two steps by which `predict` finds its images, as one."""

from visionstruct.datasets.images.finding import find_files, open_images


def find_images(paths, stack=None):
    files, unusable, _ = find_files(paths)
    images, faults = open_images(files, "auto", stack)
    return images, unusable + faults
