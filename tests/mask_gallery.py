"""A gallery of masks, for the tests of pages."""

from written_masks import write_masks

from visionstruct.report import gallery
from visionstruct.segment.reports.gallery import Summary, write_segmentation_gallery
from visionstruct.segment.segmentation import Packed, Segmentation

ABOUT = gallery.Predicted("classify", "pets.model", {"Predictions": "results.csv"})


def write_mask_gallery(out, images, masks, about):
    """As `predict` does, from the files that it has written."""
    folders = [write_masks(out / str(n), images[:1], [mask.read()]) for n, mask in enumerate(masks)]
    summaries = [
        Summary.of(next(folder.iterdir()), Segmentation(Packed(mask.read())), 2)
        for folder, mask in zip(folders, masks, strict=True)
    ]
    write_segmentation_gallery(out, images, summaries, {}, about)
