"""Random use of the page, with replies that are delayed, reordered and lost, and with refits
landing in between. A plain model of what the user saw and did says what must be on disk."""

import csv
import json
import os
import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from server.browsing import asked, drag, looked, opened, saved, until
from tiny_data import TASKS, examples, fitted

STEPS, RESTARTS = 220, 3
SEED = int(os.environ.get("VISIONSTRUCT_SEED", 0))
NETWORK = """
let seed = %d;
const chance = () => (seed = (seed * 16807) %% 2147483647) / 2147483647;
const lag = () => new Promise((resume) => setTimeout(resume, 400 * chance() ** 4));
const direct = fetch;
window.fetch = async (address, options) => {
  await lag();
  const response = await direct(address, options);
  await lag();
  if (address.endsWith("operate") && chance() < 0.03) throw new TypeError("the reply was lost");
  return response;
};
"""


class User:
    """`labels` has a value for each image that was touched, and `names` each class's name."""

    def __init__(self, page, folder, chance):
        self.page, self.folder, self.chance = page, folder, chance
        self.names = [one["name"] for one in asked(page, "page.store.classes")]
        self.labels, self.past, self.future = {}, [], []

    def did(self, changes, always=False):
        if always or self.labels | changes != self.labels:
            self.past.append((self.labels, self.names))
            self.labels, self.future = self.labels | changes, []

    def step(self, key, source, target):
        self.page.keyboard.press(key)
        if source:
            target.append((self.labels, self.names))
            self.labels, self.names = source.pop()
        self.check()

    def undo(self):
        self.step("Control+z", self.past, self.future)

    def redo(self):
        self.step("Control+y", self.future, self.past)

    def rename(self):
        place = self.chance.randrange(len(self.names))
        name = self.chance.choice([name for name in "abcd" if name not in self.names])
        self.page.locator("#classes .edit").nth(place).click()
        self.page.fill("#class-name", name)
        self.page.press("#class-name", "Enter")
        self.did({}, always=True)
        self.names = [name if n == place else old for n, old in enumerate(self.names)]

    def move_on(self):
        self.page.keyboard.press(self.chance.choice(",.n"))

    def check(self):
        saved(self.page)
        assert self.on_disk() == self.expected()

    def wait_for_documents(self):
        until(self.page, "page.store.shown.every((name) => page.store.document(name))")
        if asked(self.page, "page.showsStage"):
            self.page.evaluate("new Promise(requestAnimationFrame)")
        self.image = asked(self.page, "page.image")

    def look(self):
        until(self.page, "!page.store.shown.some((name) => page.store.needsProposal(name))")
        looked(self.page)

    def took_newer(self):
        """Whether there was a newer proposal, which is then on screen."""
        if not asked(self.page, "page.outdated.length"):
            return False
        asked(self.page, "page.act(() => page.renew())")
        saved(self.page)
        return True


class Classifying(User):
    actions = ("pick",) * 6 + ("remove", "confirm", "renew")

    def card(self):
        card = self.chance.choice(self.page.locator("#grid figure").all())
        card.click()
        return card.get_attribute("title")

    def pick(self):
        name, place = self.card(), self.chance.randrange(len(self.names))
        self.page.keyboard.press(str(place + 1))
        self.did({name: place})

    def remove(self):
        name = self.card()
        self.page.keyboard.press("Delete")
        self.did({name: None} if name in self.labels else {})

    def confirm(self):
        self.look()
        shown = self.page.eval_on_selector_all(
            "#grid .proposed", "all => all.map(e => [e.parentNode.title, e.textContent])"
        )
        self.page.keyboard.press("Enter")
        self.did({name: self.names.index(text.removesuffix("?")) for name, text in shown})

    def renew(self):
        self.page.keyboard.press("u")

    def expected(self):
        return {name: self.names[n] for name, n in self.labels.items() if n is not None}

    def on_disk(self):
        lines = (self.folder / "labels.csv").read_text() if any(self.folder.glob("*.csv")) else ""
        return dict(list(csv.reader(lines.splitlines()))[1:])


class Boxing(User):
    """An image has its kept boxes, its open proposals, its number of rejections, and `done`."""

    actions = ("draw",) * 3 + ("remove", "remove", "relabel", "accept", "empty", "reopen", "renew")
    blank = frozenset(), frozenset(), 0, False

    def shown(self, status):
        found = asked(self.page, "page.stage.boxes")
        return frozenset((*b["box"], b["class"] - 1) for b in found if b["status"] == status)

    def now(self):
        """The first edit pins the proposals on screen. After it, none may come or go by itself."""
        own = self.labels.get(self.image, self.blank)
        if own == self.blank and (proposed := self.shown("proposed")):
            self.labels = self.labels | {self.image: (own := (own[0], proposed, 0, False))}
        assert (self.shown("kept"), self.shown("proposed")) == own[:2]
        return own

    def draw(self):
        x, y, place = self.chance.randrange(80), self.chance.randrange(60), self.chance.randrange(2)
        box, before = (x, y, x + self.chance.randrange(4, 16), y + 9, place), []
        self.page.keyboard.press("Escape")
        self.page.keyboard.press(str(place + 1))
        drag(self.page, box[:2], box[2:4], meanwhile=lambda: before.extend(self.now()))
        self.did({self.image: (before[0] | {box}, *before[1:])})

    def selected(self):
        for _ in range(self.chance.randrange(1, 4)):
            self.page.keyboard.press("Tab")
        own = asked(self.page, "page.stage.selection")
        return own and {(*own["box"], own["class"] - 1)}

    def remove(self):
        if box := self.selected():
            kept, proposed, rejected, done = self.now()
            self.page.keyboard.press("Delete")
            self.did({self.image: (kept - box, proposed - box, rejected + 1, done)})

    def relabel(self):
        if box := self.selected():
            (kept, proposed, *rest), place = self.now(), self.chance.randrange(2)
            self.page.keyboard.press(str(place + 1))
            new = {(*one[:4], place) for one in box}
            self.did({self.image: (kept - box | new, proposed - box, *rest)})

    def accept(self):
        self.look()
        kept, proposed, rejected, _ = self.now()
        self.page.keyboard.press("Enter")
        if kept or proposed:
            self.did({self.image: (kept | proposed, frozenset(), rejected, True)})

    def empty(self):
        self.look()
        kept, proposed, rejected, done = self.now()
        if kept or not done:
            self.page.keyboard.press("x")
            self.did({self.image: (*self.blank[:2], rejected + len(kept | proposed), True)})

    def reopen(self):
        self.page.keyboard.press("r")
        if (own := self.labels.get(self.image, self.blank))[3]:
            self.did({self.image: (*own[:3], False)})

    def renew(self):
        if self.labels.get(self.image, self.blank)[0]:
            kept, _, *rest = self.now()
            if self.took_newer():
                self.did({self.image: (kept, self.shown("proposed"), *rest)}, always=True)

    def expected(self):
        return {
            name: (done, {(*box[:4], self.names[box[4]]) for box in kept})
            for name, (kept, _, rejected, done) in self.labels.items()
            if kept or rejected or done
        }

    def on_disk(self):
        def boxes(file):
            shapes = json.loads(file.read_text())["shapes"]
            return {(*np.ravel(one["points"]).tolist(), one["label"]) for one in shapes}

        files = (file for kind in ("boxes", "drafts") for file in self.folder.glob(f"{kind}/*"))
        return {file.stem: (file.parent.name == "boxes", boxes(file)) for file in files}


class Painting(User):
    """An image has its painted pixels, the figure's pixels once it was accepted, and `done`."""

    actions = ("dab",) * 7 + ("accept", "accept", "reopen", "renew")
    blank = {}, None, False

    def dab(self):
        strokes, figure, done = self.labels.get(self.image, self.blank)
        place, value = (
            (self.chance.randrange(48), self.chance.randrange(64)),
            self.chance.choice((1, 2)),
        )
        self.page.keyboard.press(str(value))
        drag(self.page, (place[1] + 0.5, place[0] + 0.5))
        if figure is not None:
            figure = figure | {place} if value == 2 else figure - {place}
        self.did({self.image: (strokes | {place: value}, figure, done)})

    def accept(self):
        strokes, figure, _ = self.labels.get(self.image, self.blank)
        saved(self.page)
        self.look()
        pixels = asked(
            self.page,
            """{ const pen = new OffscreenCanvas(64, 48).getContext("2d");
            pen.drawImage(page.stage.viewport.layers[1].tiles.get("0/0/0").picture, 0, 0);
            return [...pen.getImageData(0, 0, 64, 48).data] }""",
        )
        red, _, blue, opacity = np.reshape(pixels, (48, 64, 4)).transpose(2, 0, 1)
        seen = places((opacity > 0) & (red > blue))
        assert figure in (None, seen)
        self.page.keyboard.press("Enter")
        self.did({self.image: (strokes, seen, True)})

    def reopen(self):
        self.page.keyboard.press("r")
        if (own := self.labels.get(self.image, self.blank))[2]:
            self.did({self.image: (*own[:2], False)})

    def renew(self):
        if self.took_newer():
            strokes = self.labels.get(self.image, self.blank)[0]
            self.did({self.image: (strokes, None, False)}, always=True)

    def expected(self):
        return {name: own for name, own in self.labels.items() if own != self.blank}

    def on_disk(self):
        found = {}
        for name in (f"{n:02}.png" for n in range(12)):
            strokes, mask, draft = (
                np.array(Image.open(file)) if file.exists() else None
                for file in (
                    self.folder / kind / f"{name}.png" for kind in ("strokes", "masks", "drafts")
                )
            )
            painted = {} if strokes is None else {p: strokes[p] for p in places(strokes)}
            whole = draft if mask is None else mask
            found[name] = painted, None if whole is None else places(whole == 2), mask is not None
        return {name: own for name, own in found.items() if own != self.blank}


def places(mask):
    return frozenset(map(tuple, np.argwhere(mask).tolist()))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_the_saved_labels_are_what_the_user_saw_and_did(task, page, start, folder_of, tmp_path):
    images, chance = examples(task, 1)[0], random.Random(SEED)
    folder = folder_of(images * 8 if task == "classify" else images[:12])
    fitted(task).save(tmp_path / "m")
    page.add_init_script(NETWORK % (SEED + 1))
    page.on("dialog", lambda dialog: dialog.accept())

    def served(port=0):
        server = start(task, "label", folder, "--no-browser", "--model", tmp_path / "m", port=port)
        server.configure(learning=True)
        opened(page, server)
        asked(page, "page.act(() => (page.stage.radius = 1))")
        return server

    server, models, done = served(), set(), Counter()
    kind = {"classify": Classifying, "localize": Boxing, "segment": Painting}[task]
    user = kind(page, folder / "visionstruct-labels" / task, chance)
    actions = [
        *kind.actions * 3,
        *["undo"] * 4,
        "redo",
        "redo",
        "rename",
        "reload",
        *["move_on"] * 3,
    ]
    for step in range(1, STEPS + 1):
        user.wait_for_documents()
        models.add(asked(page, "page.state.model"))
        if step % 40 == 0:  # so that refits land, however slow the machine is
            saved(page)
            until(page, "!page.state.step")
        done[action := chance.choice(actions)] += 1
        if step % (STEPS // (RESTARTS + 1) + 1) == 0:
            looked(page)
            server.kill()
            getattr(user, kind.actions[0])()  # an edit that only the browser holds
            server = served(server.port)
            user.check()
        elif action == "reload":
            opened(page, server)
            asked(page, "page.act(() => (page.stage.radius = 1))")
            user.check()
        else:
            getattr(user, action)()
    user.check()
    assert done.keys() == set(actions) and len(models) > RESTARTS + 3 and len(user.expected()) > 4
