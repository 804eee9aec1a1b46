"""The routes of the labelling page. A picture goes by a key, never by its path."""

import json
import mimetypes
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TypeVar

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from visionstruct.datasets.images.source import ImageSource
from visionstruct.errors import VisionStructError
from visionstruct.learning.editor import Json
from visionstruct.server import tiles
from visionstruct.server.assistant import FEATURES
from visionstruct.server.guards import READ_ONLY, read_body
from visionstruct.server.results import OTHER, REPORT, RESULTS, Results

STATIC = Path(__file__).with_name("static")
PAN_ZOOM = Path(__file__).parents[1] / "report" / "templates" / "panzoom.js"
MOST_BYTES = 2_000_000  # the largest request: some thousands of boxes
# Windows takes these from its registry, where other programs change them.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_COUNTS = {"low": 1, "high": 1, "box": 4}  # how many numbers each URL parameter takes
_Number = TypeVar("_Number", int, float)
_KEPT = "private, max-age=3600"  # a picture's key changes with its content


class Routes:
    def __init__(self, results: Results) -> None:
        self.results, self.assistant, self.labels = results, results.assistant, results.labels
        self.read_token, self._decoding = secrets.token_urlsafe(24), Lock()
        self._values = lru_cache(maxsize=1)(lambda key: self._image(key).values())

    def all(self) -> list[BaseRoute]:
        tile = "{picture}/{level:int}/{column:int}/{row:int}"
        for suffix, kind in _TYPES.items():
            mimetypes.add_type(kind, suffix)
        calls = self.about, self.state, self.documents, self.operate, self.proposals, self.review
        return [
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            Route("/panzoom.js", lambda _: FileResponse(PAN_ZOOM)),
            Mount("/static", StaticFiles(directory=STATIC)),
            Route(f"/picture/{tile}", self.picture),
            Route(f"/overlay/{tile}", self.overlay),
            Route("/thumbnail/{picture}", self.thumbnail),
            Route("/download/{name}", self.download),
            Route(f"{READ_ONLY}{{token}}/{{folder}}/{{path:path}}", self.shared_file),
            *map(_api, (*calls, self.configure, self.job, self.table, self.check, self.pack)),
        ]

    def about(self, _: Json) -> object:
        labels, other = self.labels, self.results.other
        folder, editor = labels.root.resolve(), labels.editor
        return {
            "task": labels.task.name,
            "folder": folder.name,
            "key": str(folder),
            "other": other and other.name,
            "tags": bool(labels.settings.reading.get("tags")),
            "existing": labels.settings.existing,
            "tools": editor.tools,
            "features": FEATURES,
        }

    def state(self, given: Json) -> object:
        own = {"time": time.time_ns() // 1000, "shared": f"{READ_ONLY}{self.read_token}"}
        own |= self.labels.state(given.get("listing"))
        return own | self.assistant.state() | self.results.state()

    def documents(self, given: Json) -> object:
        return [self.labels.document(str(name)) for name in given["images"]]

    def operate(self, given: Json) -> object:
        """Apply an operation, and answer with the new state and documents."""
        with self.labels.lock:
            done = self.labels.apply(given["operation"])
            names = list(dict.fromkeys([*done["images"], *given.get("shown", ())]))
            documents = dict(zip(names, map(self.labels.document, names), strict=True))
            return done | {"documents": documents, "state": self.state(given)}

    def proposals(self, given: Json) -> object:
        other = self.results.applied() if given.get("applied") else None
        return self.assistant.proposals(list(given["images"]), other)

    def review(self, given: Json) -> object:
        return self.assistant.review(given["class"])

    def configure(self, given: Json) -> object:
        if (objects := bool(given["objects"])) != self.labels.settings.objects:
            with self.labels.lock:
                self.labels.configure(replace(self.labels.settings, objects=objects))
        self.assistant.configure(given["features"], bool(given["learning"]))
        return self.state(given)

    def job(self, given: Json) -> object:
        with self.labels.lock:
            if given.get("stop"):
                self.results.jobs[given["name"]].stop()
            else:
                self.results.start(given["name"])
        return self.state(given)

    def table(self, given: Json) -> object:
        return self.results.table(given["name"])

    def check(self, given: Json) -> object:
        if given.get("begin"):
            self.results.begin_check()
        return self.results.check.state()

    def pack(self, given: Json) -> object:
        return f"/download/{self.results.packed(given['what'])}"

    def picture(self, request: Request) -> Response:
        key, place = _tile(request)
        channels = _numbers(request, "channels", int)
        (low,), (high,) = _numbers(request, "low", float), _numbers(request, "high", float)
        with self._decoding:
            values: np.ndarray = self._values(key)
        return _png(tiles.image_tile(values, self._image(key).bands, place, channels, low, high))

    def overlay(self, request: Request) -> Response:
        (key, place), labels = _tile(request), self.labels
        with labels.lock:
            maps = labels.editor.overlays(self._name(key), request.query_params.get("proposal"))
            return _png(tiles.overlay_tile(maps, self._colours, place))

    def thumbnail(self, request: Request) -> Response:
        """Serve a small picture of an image, of one `box` in it, or of it with its `mask`."""
        key, query = request.path_params["picture"], request.query_params
        box = _numbers(request, "box", float) if "box" in query else None
        if "mask" not in query:
            return _png(tiles.thumbnail(self._image(key), box), _KEPT)
        with self.labels.lock:
            maps = self.labels.editor.overlays(self._name(key), None)
            return _png(tiles.thumbnail(self._image(key), None, maps, self._colours))

    def download(self, request: Request) -> Response:
        file = self.results.downloads / request.path_params["name"]
        if file not in self.results.downloads.iterdir():
            raise HTTPException(404, "there is no such download; ask for it again")
        return FileResponse(file, filename=f"{self.labels.root.resolve().name}-{file.name}")

    def shared_file(self, request: Request) -> Response:
        """Serve a file of a report or a gallery. The guard has checked the read-only token."""
        name, path = request.path_params["folder"], request.path_params["path"]
        folder = self.results.folder.resolve() / name
        file = (folder / path).resolve() if path.isprintable() else folder
        if not (name in (REPORT, RESULTS, OTHER) and folder in file.parents and file.is_file()):
            raise HTTPException(404, "there is no such file")
        return FileResponse(file)

    @property
    def _colours(self) -> list[str]:
        return [one.colour for one in self.labels.settings.classes]

    def _name(self, key: str) -> str:
        name = self.labels.pictures.get(key)
        if name is None or self.labels.picture(name) != key:
            raise HTTPException(404, "there is no such picture")
        return name

    def _image(self, key: str) -> ImageSource:
        return self.labels.editor.image(self._name(key))


def _api(call: Callable[[Json], object]) -> Route:
    async def endpoint(request: Request) -> Response:
        body = await read_body(request, MOST_BYTES)
        try:
            answer = await run_in_threadpool(call, dict(json.loads(body)))
        except VisionStructError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise HTTPException(400, f"the request is malformed ({error!r})") from error
        return Response(json.dumps(answer), media_type="application/json")

    return Route(f"/api/{call.__name__}", endpoint, methods=["POST"])


def _tile(request: Request) -> tuple[str, tiles.Place]:
    own = request.path_params
    return own["picture"], (own["level"], own["column"], own["row"])


def _numbers(request: Request, name: str, kind: Callable[[str], _Number]) -> list[_Number]:
    try:
        found = list(map(kind, request.query_params[name].split(",")))
    except (KeyError, ValueError):
        found = []
    if not (np.isfinite(found).all() and len(found) == _COUNTS.get(name, len(found)) > 0):
        raise HTTPException(400, f"a picture needs numbers for {name}")
    return found


def _png(content: bytes, kept: str = "no-store") -> Response:
    return Response(content, media_type="image/png", headers={"Cache-Control": kept})
