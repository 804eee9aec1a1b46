"""The routes of the labelling page. Images go by their numbers, so no request names a path."""

import json
import mimetypes
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from visionstruct.datasets.labelling.data import LabelledData, changed_flags, open_labelled
from visionstruct.datasets.labelling.folder import LabelFolder, Settings
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError, VisionStructError
from visionstruct.learning.editor import Json
from visionstruct.learning.task import Task
from visionstruct.server import tiles
from visionstruct.server.guards import Address, read_body, run_server
from visionstruct.server.session import FEATURES, REPORT, Session

STATIC = Path(__file__).with_name("static")
PAN_ZOOM = Path(__file__).parents[1] / "report" / "templates" / "panzoom.js"
MOST_BYTES = 2_000_000  # of a request: some thousands of boxes
# Windows takes these from its registry, where other programs change them.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_NOT_STORED = "images", "masks", "annotations", "from_boxes", "skip_bad"
# A report has scripts of its own, which must not reach the labels.
_REPORT_POLICY = {"Content-Security-Policy": "sandbox allow-scripts allow-modals allow-downloads"}


def label(
    task: Task,
    root: Path,
    reading: ReadOptions,
    existing: bool,
    model: Any,
    port: int | None,
    announce: Callable[[str], None],
) -> None:
    folder = LabelFolder(root, task.name)
    settings = folder.settings() or Settings()
    flags = changed_flags(reading)
    for name in flags.keys() & _NOT_STORED:
        raise DataError(f"label reads one folder, and takes no --{name.replace('_', '-')}")
    if (flags or not existing) and not open_labelled(task.name, root, reading):
        settings = Settings(reading=flags)  # no labels depend on the stored ones yet
    if getattr(model, "tags", False):
        settings.reading["tags"] = True
    settings = replace(settings, existing=settings.existing and existing)
    data = LabelledData(task.name, root, settings, reading)
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.path / ".lock").acquire(blocking=False)
    except Timeout:
        raise DataError(f"{root} is open in another `{task.name} label`; use that one") from None
    with lock:
        session = Session(task, root, data, model)
        try:
            run_server(Page(session).routes(), announce, Address(port))
        finally:
            if session.full:
                session.full.stop()


class Page:
    def __init__(self, session: Session) -> None:
        self.session, self._decoding = session, Lock()
        self._values = lru_cache(maxsize=1)(lambda name: session.editor.image(name).values())

    def routes(self) -> list[BaseRoute]:
        tile = "{image:int}/{level:int}/{column:int}/{row:int}"
        for suffix, kind in _TYPES.items():
            mimetypes.add_type(kind, suffix)
        calls = self.about, self.state, self.labels, self.proposals, self.edit, self.history
        return [
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            Route("/panzoom.js", lambda _: FileResponse(PAN_ZOOM)),
            Mount("/static", StaticFiles(directory=STATIC)),
            Route(f"/picture/{tile}", self.picture),
            Route(f"/overlay/{tile}", self.overlay),
            Route("/thumbnail/{image:int}", self.thumbnail),
            Route("/report/{name}", self.report),
            *map(_api, (*calls, self.set_class, self.set_options, self.train)),
        ]

    def about(self, _: Json) -> object:
        session = self.session
        folder = session.root.resolve()
        own = {"task": session.task.name, "names": session.names, "given": bool(session.given)}
        return own | {"folder": folder.name, "key": str(folder), "features": FEATURES}

    def state(self, _: Json) -> object:
        return self.session.state()

    def labels(self, given: Json) -> object:
        return [self._described(self._name(number)) for number in given["images"]]

    def proposals(self, given: Json) -> object:
        return self.session.proposals(list(map(self._name, given["images"])))

    def edit(self, given: Json) -> object:
        names = list(map(self._name, given["images"]))
        if given["names"] != names:  # sent again after the folder has changed
            raise DataError(
                f"the folder's images have changed, so {given['names'][0]} was not edited"
            )
        self.session.edit(names, given)
        return list(map(self._described, names))

    def history(self, given: Json) -> object:
        return list(map(self.session.names.index, self.session.step_history(bool(given["back"]))))

    def set_class(self, given: Json) -> None:
        self.session.set_class(abs(int(given["place"])), given["name"], given.get("colour"))

    def set_options(self, given: Json) -> None:
        self.session.set_options(given["features"], bool(given["learning"]), bool(given["objects"]))

    def train(self, given: Json) -> None:
        if given.get("stop") and self.session.full:
            self.session.full.stop()
        else:
            self.session.train_fully()

    def picture(self, request: Request) -> Response:
        name, place = self._tile(request)
        try:
            channels = list(map(int, request.query_params["channels"].split(",")))
            low, high = (float(request.query_params[end]) for end in ("low", "high"))
        except (KeyError, ValueError):
            raise HTTPException(400, "a tile needs channels, low and high") from None
        with self._decoding:
            values: np.ndarray = self._values(name)
        bands = self.session.editor.image(name).bands
        return _png(tiles.image_tile(values, bands, place, channels, low, high))

    def overlay(self, request: Request) -> Response:
        (name, place), session = self._tile(request), self.session
        with session.lock:
            maps = session.editor.overlays(name)
        return _png(tiles.overlay_tile(maps, [c.colour for c in session.settings.classes], place))

    def thumbnail(self, request: Request) -> Response:
        name = self._name(request.path_params["image"])
        return _png(tiles.thumbnail(self.session.editor.image(name)))

    def report(self, request: Request) -> Response:
        files = {file.name: file for file in (self.session.data.folder.path / REPORT).glob("*.*")}
        file = files.get(request.path_params["name"])
        if file is None or file.is_symlink():
            raise HTTPException(404, "there is no such report")
        return FileResponse(file, headers=_REPORT_POLICY)

    def _described(self, name: str) -> Json:
        try:
            image, labels = self.session.editor.image(name), self.session.labels(name)
        except DataError as error:
            return {"fault": str(error)}
        names = image.bands.names[: image.bands.opaque]
        channels = [own or str(number) for number, own in enumerate(names, 1)]
        return labels | {"size": image.size, "channels": channels}

    def _name(self, number: object) -> str:
        if not (isinstance(number, int) and 0 <= number < len(self.session.names)):
            raise HTTPException(404, "there is no such image")
        return self.session.names[number]

    def _tile(self, request: Request) -> tuple[str, tiles.Place]:
        own = request.path_params
        return self._name(own["image"]), (own["level"], own["column"], own["row"])


def _api(call: Callable[[Json], object]) -> Route:
    async def endpoint(request: Request) -> Response:
        body = await read_body(request, MOST_BYTES)
        try:
            answer = await run_in_threadpool(call, dict(json.loads(body)))
        except VisionStructError:
            raise
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise HTTPException(400, f"the request is malformed ({error!r})") from error
        return Response(json.dumps(answer), media_type="application/json")

    return Route(f"/api/{call.__name__}", endpoint, methods=["POST"])


def _png(content: bytes) -> Response:
    return Response(content, media_type="image/png")
