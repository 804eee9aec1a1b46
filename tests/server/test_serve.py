import base64
import csv
import json
import socket
import time

import pytest
import tifffile
from frozen_models import FOLDER
from PIL import Image
from tiny_data import examples

from visionstruct.server.serve import QUEUE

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
