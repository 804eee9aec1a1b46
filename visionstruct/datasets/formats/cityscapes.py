"""Read Cityscapes. Each image has several masks, of which `labelIds` holds the classes."""

from visionstruct.datasets.files.tree import images_among, list_files, split_of
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.masks.class_lists import ClassList, NamedClass

_IMAGE_ENDING, _MASK_ENDINGS = "_leftImg8bit", ("_gtCoarse_labelIds", "_gtFine_labelIds")
_CLASSES = (
    "unlabeled, ego vehicle, rectification border, out of roi, static, dynamic, ground, road, "
    "sidewalk, parking, rail track, building, wall, fence, guard rail, bridge, tunnel, pole, "
    "polegroup, traffic light, traffic sign, vegetation, terrain, sky, person, rider, car, truck, "
    "bus, caravan, trailer, train, motorcycle, bicycle"
)


def find(sources: Sources) -> Listing | None:
    images = [image for image in sources.pictures if image.stem.endswith(_IMAGE_ENDING)]
    files = list_files(sources.options.masks) if sources.options.masks else sources.labels
    masks = {
        mask.stem.removesuffix(ending): mask.path
        for ending in _MASK_ENDINGS
        for mask in images_among(files)
        if mask.stem.endswith(ending)
    }
    if not (images and masks):
        return None
    entries = [
        Entry(image, split_of(image.folders), masks=(mask,))
        if (mask := masks.get(image.stem.removesuffix(_IMAGE_ENDING)))
        else Entry(image, split_of(image.folders), fault="has no labelIds mask")
        for image in images
    ]
    names = ClassList("Cityscapes' own list", [*map(NamedClass, _CLASSES.split(", "))])
    return Listing("Cityscapes", entries, class_list=names)
