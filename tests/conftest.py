import importlib
import importlib.util
import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VISIONSTRUCT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("VISIONSTRUCT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("VISIONSTRUCT_DATA does not name a folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def require():
    """Get an optional module or program. Its absence skips the test, except in CI."""

    def find(module=None, *, program=None):
        found = shutil.which(program) if program else importlib.util.find_spec(module.split(".")[0])
        if not found:
            stop = pytest.fail if os.environ.get("VISIONSTRUCT_REQUIRE_EXTRAS") else pytest.skip
            stop(f"{program or module} is not installed")
        return found if program else importlib.import_module(module)

    return find
