"""A loaded model behind HTTP. One image is predicted at a time, and a few more may wait."""

import asyncio
import base64
import json
import tempfile
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from visionstruct import __version__
from visionstruct.datasets.images.opening import open_image
from visionstruct.datasets.options import ImageOptions
from visionstruct.datasets.records import MARKS
from visionstruct.errors import DataError
from visionstruct.learning.answer import Answer
from visionstruct.learning.task import Task
from visionstruct.server.guards import Address, read_body, run_server

# The largest upload, and the most images that may wait.
MOST_BYTES, QUEUE = 100_000_000, 16
_FAILURES = {
    "401": "The token is missing or wrong",
    "413": f"The file is over {MOST_BYTES // 10**6} MB",
    "422": "The file is not an image that the model can use",
    "503": f"{QUEUE} images are waiting already",
}


def serve(
    task: Task,
    model: Any,
    flags: object,
    reading: ImageOptions,
    address: Address,
    announce: Callable[[str], None],
) -> None:
    answer, waiting, worker = task.commands().answerer(model, flags), 0, ThreadPoolExecutor(1)
    turn = asyncio.Lock()

    def predicted(content: bytes) -> str:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "image")).write_bytes(content)
            try:
                opened = open_image(path, "image", reading.exif, stack=reading.stack)
                (image,), refused = model.preprocessed([opened])
                if image is None:
                    raise DataError(f"image: {refused[0].cause}")
                return json.dumps(
                    _plain(answer(image)) | {m: bool(getattr(image, m)) for m in MARKS}
                )
            except DataError as error:
                raise HTTPException(422, str(error).replace(str(path), "image")) from None

    async def predict(request: Request) -> Response:
        nonlocal waiting
        if waiting >= QUEUE:
            raise HTTPException(503, _FAILURES["503"])
        waiting += 1
        try:
            content = await _uploaded(request)
            async with turn:
                if await request.is_disconnected():
                    raise ClientDisconnect
                text = await asyncio.wrap_future(worker.submit(predicted, content))
        finally:
            waiting -= 1
        return Response(text, media_type="application/json")

    async def health(_: Request) -> Response:
        return JSONResponse({"task": task.name, "model": model.describe(), "waiting": waiting})

    routes = [
        Route("/predict", predict, methods=["POST"]),
        *(Route(path, health) for path in ("/", "/health")),
        Route("/openapi.json", lambda _: JSONResponse(_description(task))),
    ]
    run_server(routes, announce, address)


async def _uploaded(request: Request) -> bytes:
    """The body, or the one file of a form."""
    body = await read_body(request, MOST_BYTES)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return body

    async def once() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await MultiPartParser(request.headers, once(), max_files=1).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(422, f"the form cannot be read ({error}); post one file") from None
    for _, part in form.multi_items():
        if not isinstance(part, str):
            with part.file:
                return part.file.read()
    raise HTTPException(422, "the form holds no file; with curl, write -F image=@FILE")


def _plain(answer: Answer) -> dict[str, Any]:
    parts: dict[str, Any] = {
        name: [dict(zip(columns, row, strict=True)) for row in rows]
        for name, (columns, rows) in answer.tables.items()
    }
    parts |= {name: base64.b64encode(png).decode() for name, png in answer.pictures.items()}
    return parts | ({"scores": answer.scores} if answer.scores else {})


def _description(task: Task) -> dict[str, Any]:
    def answered(text: str) -> dict[str, Any]:
        return {
            "description": text,
            "content": {"application/json": {"schema": {"type": "object"}}},
        }

    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"image": file}}
    body = {"application/octet-stream": {"schema": file}, "multipart/form-data": {"schema": form}}
    responses = {"200": "The rows of each of predict's tables, by its name", **_FAILURES}
    return {
        "openapi": "3.0.3",
        "info": {"title": f"visionstruct {task.name}", "version": __version__},
        "security": [{"token": []}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": {
            "/health": {"get": {"responses": {"200": answered("The model, and its queue")}}},
            "/predict": {
                "post": {
                    "summary": task.summary,
                    "requestBody": {"required": True, "content": body},
                    "responses": {status: answered(text) for status, text in responses.items()},
                }
            },
        },
    }
