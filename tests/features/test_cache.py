import os

import numpy as np
import pytest
from PIL import Image
from tiny_data import examples, outputs, trained

from visionstruct.datasets.images.opening import as_image
from visionstruct.features import cache
from visionstruct.features.classic import oriented
from visionstruct.features.views import View

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path))
    return tmp_path


def test_a_second_run_skips_extraction(folder, monkeypatch):
    first = trained("localize", layout="whole")
    with monkeypatch.context() as patch:
        patch.setattr(
            oriented, "oriented_cells", lambda *_: pytest.fail("features were extracted again")
        )
        second = trained("localize", layout="whole")
    images = examples("localize")[0][:2]
    assert np.array_equal(outputs(first, images), outputs(second, images))


def test_a_damaged_cache_is_rebuilt(folder):
    first = trained("localize", layout="whole").training_.fits[0].certificate.primal
    for n, path in enumerate(sorted(folder.iterdir())):
        content = path.read_bytes()
        path.write_bytes([b"", content[:200], content[:300] + b"\x7f" * 64 + content[364:]][n % 3])
    assert trained("localize", layout="whole").training_.fits[0].certificate.primal == first


def test_features_are_keyed_by_content_view_and_settings(folder):
    pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)

    def stored(image, key="0" * 32, mirrored=False):
        return np.asarray(
            cache.Stored(lambda view: view.pixels((2, 2)), key, View(as_image(image), mirrored))
        )

    assert np.array_equal(stored(pixels), pixels)
    assert np.array_equal(stored(pixels.copy()), pixels)
    assert len(cache.cached_files()) == 1
    assert np.array_equal(stored(pixels, mirrored=True), pixels[:, ::-1])
    assert np.array_equal(stored(pixels + 1), pixels + 1)
    stored(pixels, key="1" * 32)
    assert len(cache.cached_files()) == 4


def test_trimming_drops_the_oldest_and_spares_other_files(folder):
    (folder / "notes.txt").write_text("not ours")
    paths = [folder / f"{n:032x}.fitted" for n in range(4)]
    for age, path in enumerate(paths):
        path.write_bytes(bytes(100))
        os.utime(path, (1000 - age, 1000 - age))
    cache.trim_cache(250)
    assert [path.exists() for path in paths] == [True, True, False, False]
    cache.trim_cache(0)
    assert list(folder.iterdir()) == [folder / "notes.txt"]


def test_a_fit_ends_within_the_cap(folder, monkeypatch):
    monkeypatch.setenv("VISIONSTRUCT_CACHE_GB", "0.0002")
    trained("localize", layout="whole")
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 200_000


def test_a_large_image_is_decoded_once(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "large.png"
    Image.linear_gradient("L").rotate(90).resize((1600, 1200)).save(path)
    image = as_image(path)
    direct, first = image.read((40, 30)), View(image).pixels((30, 40))
    path.unlink()
    assert np.abs(first.astype(int) - direct).max() <= 1
    assert np.array_equal(View(image, mirrored=True).pixels((30, 40)), first[:, ::-1])


def test_changed_code_meets_no_stale_features(folder, monkeypatch):
    first = trained("localize", layout="whole").training_.fits[0].certificate.primal
    cells = oriented.oriented_cells
    monkeypatch.setattr(oriented, "oriented_cells", lambda planes: cells(planes) ** 2)
    monkeypatch.setattr(cache, "code_digest", lambda: "another release")
    assert trained("localize", layout="whole").training_.fits[0].certificate.primal != first


def test_a_window_is_a_view_with_its_own_pixels_and_key():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    image = as_image(pixels)
    window, halved = View(image, window=(4, 2, 20, 12)), View(image, False, (4, 2, 20, 12), 0.5)
    assert np.array_equal(window.pixels(), pixels[2:12, 4:20])
    assert np.array_equal(window.mirror().pixels(), pixels[2:12, 19:3:-1])
    assert np.array_equal(halved.pixels(), as_image(pixels[2:12, 4:20]).read((8, 5)))
    assert len({view.key for view in (View(image), window, window.mirror(), halved)}) == 4
