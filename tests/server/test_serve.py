import asyncio
import base64
import csv
import json
import signal
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
import tifffile
from frozen_models import FOLDER
from PIL import Image
from starlette.requests import ClientDisconnect, Request
from tiny_data import examples

from visionstruct.datasets.options import ImageOptions
from visionstruct.server import serve
from visionstruct.server.serve import QUEUE

pytestmark = pytest.mark.slow

RUNS = {
    "classify": ("predictions", "--probabilities"),
    "segment": ("objects", "--objects"),
    "localize": ("detections", "--threshold=-0.5"),
}


@pytest.mark.parametrize("task", RUNS)
def test_it_answers_as_predict_would(task, start, command, tmp_path):
    (table, flag), model = RUNS[task], FOLDER / f"{task}-2.model"
    Image.fromarray(examples(task, 1)[0][0]).save(file := tmp_path / "a.png")
    server = start(task, "serve", model, flag)
    assert command(task, "predict", model, file, flag, "--out", tmp_path).status == 0
    status, content = server.request("/predict", file.read_bytes())
    answer, expected = json.loads(content), [*csv.DictReader((tmp_path / f"{table}.csv").open())]
    assert (status, len(answer[table])) == (200, len(expected)) != (200, 0)
    for row, written in zip(answer[table], expected, strict=True):
        for key, value in row.items():
            assert value == (
                written[key]
                if isinstance(value, str)
                else pytest.approx(float(written[key]), abs=0.01)
            )
    if task == "segment":
        assert base64.b64decode(answer["mask"]) == (tmp_path / "masks/a.png").read_bytes()
    for bad in b"", b"no picture", file.read_bytes()[:99]:
        status, content = server.request("/predict", bad)
        assert (status, json.loads(content)["error"][:6]) == (422, "image:")
    assert server.request("/predict", b"", **{"Content-Length": str(10**9)})[0] == 413
    assert server.request("/predict", b"", token=False)[0] == 401
    assert "/predict" in json.loads(server.request("/openapi.json")[1])["paths"]


def test_a_full_queue_is_a_503_and_another_host_needs_a_token(start, command, monkeypatch):
    monkeypatch.delenv("VISIONSTRUCT_TOKEN", raising=False)
    line = "classify", "serve", FOLDER / "classify-2.model"
    assert "VISIONSTRUCT_TOKEN" in command(*line, "--host", "127.0.0.2").err
    server = start(*line)
    head = f"POST /predict?token={server.token} HTTP/1.1\r\nHost: localhost\r\n"
    head += "Content-Length: 9\r\n\r\n"
    slow = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(QUEUE)]
    for connection in slow:
        connection.sendall(head.encode())

    def wait_for(count):
        while json.loads(server.request("/health")[1])["waiting"] != count:
            time.sleep(0.05)

    wait_for(QUEUE)
    assert server.request("/predict", b"x")[0] == 503
    for connection in slow:
        connection.close()
    wait_for(0)
    assert server.request("/predict", b"x")[0] == 422


def test_counts_are_in_the_files_unit_without_objects(start, tmp_path):
    calibration = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(file := tmp_path / "a.tif", examples("segment", 1)[0][0], **calibration)
    server = start("segment", "serve", FOLDER / "segment-2.model")
    (row,) = json.loads(server.request("/predict", file.read_bytes())[1])["counts"]
    assert row["area"] == pytest.approx(row["share"] * 64 * 48 / 4, rel=0.01) != 0


def test_a_form_a_lower_case_token_and_a_named_proxy_are_taken(start, tmp_path, monkeypatch):
    monkeypatch.setenv("VISIONSTRUCT_TOKEN", "a" * 16)
    server = start("classify", "serve", FOLDER / "classify-2.model", "--proxy-host", "lab.example")
    Image.fromarray(examples("classify", 1)[0][0]).save(file := tmp_path / "a.png")
    expected = server.request("/predict", file.read_bytes())
    head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'
    form, kind = head + file.read_bytes() + b"\r\n--x--\r\n", "multipart/form-data; boundary=x"
    assert server.request("/predict", form, **{"Content-Type": kind}) == expected
    assert server.request("/predict", b"--x--\r\n", **{"Content-Type": kind})[0] == 422
    assert server.request("/health", token=False, Authorization=f"bearer {server.token}")[0] == 200
    assert server.request("/health", Host="lab.example", Origin="https://lab.example")[0] == 200
    assert server.request("/health", Host="lab.example", Origin="https://other.example")[0] == 403
    assert server.request("/health", Host="other.example")[0] == 403
    assert server.request("/health", token=False, Host="lab.example")[0] == 401


def test_a_client_that_has_left_is_not_answered(monkeypatch, tmp_path):
    Image.fromarray(examples("classify", 1)[0][0]).save(file := tmp_path / "a.png")
    routes, answered = [], []
    monkeypatch.setattr(serve, "run_server", lambda given, *_: routes.extend(given))
    commands = SimpleNamespace(answerer=lambda *_: answered.append)
    model = SimpleNamespace(preprocessed=lambda images: (images, []))
    serve.serve(SimpleNamespace(commands=lambda: commands), model, None, ImageOptions(), None, None)
    messages = [{"type": "http.disconnect"}, {"type": "http.request", "body": file.read_bytes()}]

    async def receive():
        return messages.pop()

    with pytest.raises(ClientDisconnect):
        asyncio.run(routes[0].endpoint(Request({"type": "http", "headers": []}, receive)))
    assert not answered


def test_ctrl_c_with_uploads_open_is_a_quiet_stop(start):
    server = start("classify", "serve", FOLDER / "classify-2.model", stderr=subprocess.PIPE)
    head = f"POST /predict?token={server.token} HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as slow:
        slow.sendall(f"{head}Content-Length: 9\r\n\r\n".encode())
        while not json.loads(server.request("/health")[1])["waiting"]:
            time.sleep(0.05)
        server.process.send_signal(signal.SIGINT)
        assert server.process.communicate()[1].splitlines() == ["Ctrl-C stops the server"]
