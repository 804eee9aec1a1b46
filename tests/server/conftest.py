import csv
import http.client
import io
import json
import os
import subprocess
import sys
import time
import uuid
import zipfile
from urllib.parse import urlsplit

import pytest
from PIL import Image

PATIENCE = int(os.environ.get("VISIONSTRUCT_PATIENCE", 300))  # seconds


class Server:
    """The real command, in a process of its own."""

    def __init__(self, *arguments, port=0, stderr=None):
        line = [sys.executable, "-m", "visionstruct", *map(str, arguments), "--port", str(port)]
        self.process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=stderr, text=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), "the server did not start"
        parts = urlsplit(self.url)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")

    def request(self, path, body=None, token=True, **headers):
        headers |= {"Authorization": f"Bearer {self.token}"} if token else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()

    def call(self, name, expected=200, /, **given):
        status, content = self.request(f"/api/{name}", json.dumps(given))
        assert status == expected, content
        return json.loads(content)

    def document(self, image):
        return self.call("documents", images=[self.name(image)])[0]

    def name(self, image):
        return image if isinstance(image, str) else self.call("state")["names"][image]

    def operate(self, kind, image=None, expected=200, **given):
        """On the image of that name or place. `of` is a class's id."""
        given |= {"class": given.pop("of")} if "of" in given else {}
        if image is not None:
            own = {"images": [self.name(image)], "pictures": [self.document(image)["picture"]]}
            given = own | given
        operation = {"id": uuid.uuid4().hex, "kind": kind} | given
        return self.call("operate", expected, operation=operation)

    def add_class(self, name, expected=200):
        id = self.call("state")["last_class"] + 1
        return self.operate("add", None, expected, of=id, name=name).get("error", id)

    def accept_points(self, image, points, of=1):
        items = [{"id": f"{x},{y}", "box": [x, y] * 2, "class": of} for x, y in points.tolist()]
        self.operate("put", image, items=items)
        self.operate("accept", image)

    def classes(self):
        return {one["name"]: one["id"] for one in self.call("state")["classes"]}

    def configure(self, learning=False, objects=False):
        self.call("configure", features="classic", learning=learning, objects=objects)

    def run(self, job):
        """To its end."""
        self.call("job", name=job)
        return self.until(lambda state: state["jobs"][job]["status"] != "running")["jobs"][job]

    def zip(self, what):
        return zipfile.ZipFile(io.BytesIO(self.request(self.call("pack", what=what))[1]))

    def until(self, reached):
        deadline = time.monotonic() + PATIENCE
        while not reached(state := self.call("state")):
            assert time.monotonic() < deadline and not state["error"], state
            time.sleep(0.1)
        return state

    def kill(self):
        self.process.kill()
        self.process.communicate()


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


@pytest.fixture
def start():
    started = []

    def run(*arguments, **more):
        started.append(Server(*arguments, **more))
        return started[-1]

    yield run
    for server in started:
        labelling = server.process.poll() is None and "label" in server.process.args
        for job in server.call("state")["jobs"] if labelling else ():
            server.call("job", name=job, stop=True)  # or it would outlive its server
        server.process.terminate()
        server.process.wait()


@pytest.fixture
def folder_of(tmp_path):
    def write(images, names=None):
        (tmp_path / "pictures").mkdir()
        for n, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / "pictures" / (names or {}).get(n, f"{n:02}.png"))
        return tmp_path / "pictures"

    return write


@pytest.fixture
def page(require):
    """A page in Chromium, that must raise no error. VISIONSTRUCT_SCREENSHOTS names a folder."""
    chromium = require(program="chromium")
    with require("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page, errors = browser.new_context(viewport={"width": 1280, "height": 800}).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(PATIENCE * 1000)
        folder = os.environ.get("VISIONSTRUCT_SCREENSHOTS")
        page.shoot = lambda name: folder and page.screenshot(path=f"{folder}/{name}.png")
        yield page
        browser.close()
    assert not errors
