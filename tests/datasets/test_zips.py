import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from found_images import find_images

import visionstruct
from visionstruct.datasets.files import zips
from visionstruct.errors import DataError

from .builders import load, names, photos, put


def test_a_zip_reads_as_its_folder_does(tmp_path):
    photos(tmp_path / "set", "export/café/1.png", "export/dog/1.png", "__MACOSX/export/dog/1.png")
    path = Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set"))
    dataset = load("classify", path)
    assert (dataset.name, dataset.classes) == ("set.zip", ("café", "dog"))
    assert [image.name for image in find_images([path])[0]] == names(dataset)


@pytest.mark.parametrize("name", ["../a.png", "a/../../a.png", "..\\a.png", "{}/a.png", "C:/a.png"])
def test_no_name_leads_outside(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name.format(tmp_path)), b"x")
    with pytest.raises(DataError, match="outside its folder"):
        load("classify", tmp_path / "set.zip")
    assert not (tmp_path / "a.png").exists()


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_FILES", "1 files"), ("MAX_BYTES", "GB"), ("FREE_BYTES", "100 times")]
)
def test_limits(tmp_path, monkeypatch, limit, cause):
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "ab":
            archive.writestr(name, bytes(100_000))
    monkeypatch.setattr(zips, limit, 1)
    with pytest.raises(DataError, match=f"limit of .*{cause}"):
        load("classify", tmp_path / "set.zip")


def test_a_damaged_zip_is_named(tmp_path):
    with pytest.raises(DataError, match=r"set.zip: is truncated"):
        load("classify", put(tmp_path / "set.zip", b"PK\3\4"))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_file_larger_than_the_memory_unpacks(tmp_path):
    with zipfile.ZipFile(
        tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("a", bytes(150_000_000))
    script = (
        "import pathlib, resource, sys; from visionstruct.datasets.files.zips import unpacked;"
        "resource.setrlimit(resource.RLIMIT_DATA, (100_000_000,) * 2);"
        "print((unpacked(pathlib.Path(sys.argv[1])) / 'a').stat().st_size)"
    )
    home = Path(visionstruct.__file__).parents[1]
    size = subprocess.check_output([sys.executable, "-c", script, tmp_path / "set.zip"], cwd=home)
    assert int(size) == 150_000_000
