from visionstruct.datasets.formats import registry
from visionstruct.datasets.formats.listing import Entry, Listing

from .builders import load, photos, put


def test_a_format_is_one_function_and_one_line(tmp_path, monkeypatch):
    def find(sources):
        entries = [Entry(i, None, label=i.stem.partition(".")[0]) for i in sources.pictures]
        return Listing("names", entries)

    added = registry.Format("names", find, ("classify",))
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, added))
    photos(tmp_path, "cat.1.png", "dog.1.png", "dog.2.png")
    put(tmp_path / "train.txt", "cat.1.png\ndog.1.png")
    dataset = load("classify", tmp_path, "train")
    assert (dataset.layout, len(dataset.samples), dataset.classes) == ("names", 2, ("cat", "dog"))
