"""A place for numba's compiled code, without which it refuses to import our kernels."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def ensure_place() -> None:
    """numba tries the package's folder and the user's cache. A container may have neither."""
    if os.environ.get("NUMBA_CACHE_DIR") or _is_writable(Path(__file__).parent / "__pycache__"):
        return
    from platformdirs import user_cache_path

    if _is_writable(user_cache_path("numba")):
        return
    own = os.environ.get("VISIONSTRUCT_CACHE")
    if own and _is_writable(Path(own, "numba")):
        place = str(Path(own, "numba"))
    else:
        place = tempfile.mkdtemp(prefix="visionstruct-")
        atexit.register(shutil.rmtree, place, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = place  # workers inherit it
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
