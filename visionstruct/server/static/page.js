// What the three apps share: the state, the keys, and going from image to image.

import { Outbox, call, element, make } from "./api.js";
import { Grid } from "./classify.js";
import { Boxes } from "./localize.js";
import { CLASS_KEYS, renderChannels, renderClasses, renderList, renderModel, revealRow } from "./panels.js";
import { Strokes } from "./segment.js";
import { Layer, Viewport } from "./viewport.js";

const POLL_MS = 500;
const ALERT_MS = 8000;

class Page {
  image = null;
  visited = new Set();

  constructor(about, state) {
    Object.assign(this, about, { state, chosen: about.task === "segment" ? 1 : 0 });
    this.outbox = new Outbox(`${about.task} ${about.key}`, (waiting, error) => this.#watch(waiting, error));
    this.viewport = new Viewport(element("canvas"));
    this.tool = this.viewport.tool = new { segment: Strokes, localize: Boxes, classify: Grid }[about.task](this);
  }

  get done() {
    return this.state.states[this.image] === "d";
  }

  async start() {
    document.title = `${this.folder} · visionstruct ${this.task}`;
    element("folder").textContent = this.folder;
    for (const one of document.querySelectorAll("[data-for]")) if (!one.dataset.for.includes(this.task)) one.hidden = true;
    element("features").append(...this.features.map((name) => make("option", {}, name)));
    this.#bind();
    this.#filter();
    await this.outbox.resend();
    const asked = this.names.indexOf(decodeURIComponent(location.hash.slice(1)));
    await this.act(() => this.open(asked < 0 ? Math.max(this.state.states.search(/[sn]/), 0) : asked));
    for (;;) {
      await new Promise((resume) => setTimeout(resume, POLL_MS));
      await this.act(() => this.refresh());
    }
  }

  async act(action) {
    try {
      const running = action();
      this.render();
      await running;
    } catch (error) {
      this.warn(error.message);
    }
    this.render();
  }

  ask(name, body) {
    return this.act(() => call(name, body).then(() => this.refresh()));
  }

  warn(text) {
    Object.assign(element("alert"), { hidden: false, textContent: text });
    clearTimeout(this.alerted);
    this.alerted = setTimeout(() => (element("alert").hidden = true), ALERT_MS);
  }

  async refresh(own = false) {
    const old = this.state;
    this.state = await call("state");
    if (old.full?.status === null && this.state.full?.status === 0) open(element("report").href, "_blank");
    const elsewhere = old.edits !== this.state.edits && !own && !this.outbox.waiting && !this.viewport.drag && !this.editing;
    if (elsewhere) await this.reload();
    else if (old.models !== this.state.models) this.act(() => this.#askModel());
  }

  render() {
    renderList(this);
    renderClasses(this);
    renderModel(this);
    this.tool.render?.();
    element("hint").textContent = this.fault ?? this.tool.hint;
    element("accept").disabled = Boolean(this.fault) || !this.tool.canAccept;
    element("display").hidden = element("canvas").hidden;
    for (const id of ["undo", "redo"]) element(id).disabled = !this.state[id];
    this.viewport.redraw();
  }

  async open(image, following = this.listed.slice(this.listed.indexOf(image))) {
    const same = image === this.image;
    this.image = image;
    this.visited.add(image);
    history.replaceState(null, "", `/#${encodeURIComponent(this.names[image].toWellFormed())}`);
    revealRow(this.listed.indexOf(image));
    if (this.tool.list) return this.tool.list(following);
    if (!same) this.viewport.show(null, []);
    const [labels] = await call("labels", { images: [image] });
    if (image !== this.image) return;
    this.fault = labels.fault;
    if (!this.fault) this.display(image, labels, this.tool.open(labels, same), same);
    this.act(() => this.#askModel());
  }

  reload() {
    return this.tool.reload?.() ?? this.open(this.image);
  }

  display(image, { size, channels }, layers, same) {
    renderChannels(channels, this.viewport.redraw);
    const address = (tile) => {
      const chosen = [...element("channels").querySelectorAll(":checked")].map(({ value }) => value);
      const [low, high] = ["low", "high"].map((id) => element(id).valueAsNumber);
      return `/picture/${image}/${tile}?channels=${chosen.join() || 0}&low=${low}&high=${Math.max(high, low + 0.01)}`;
    };
    if (same && this.viewport.size) this.viewport.layers.splice(1, Infinity, ...layers);
    else this.viewport.show(size, [new Layer(address, this.viewport.redraw), ...layers]);
  }

  async edit(edit, images = [this.image]) {
    this.editing = (this.editing ?? 0) + 1;
    try {
      const found = await this.outbox.send({ ...edit, images, names: images.map((image) => this.names[image]) });
      if (images[0] === this.image) this.tool.update?.(found[0]);
      this.viewport.redraw();
      await this.refresh(true);
      return found;
    } catch (error) {
      await this.reload();
      throw error;
    } finally {
      this.editing -= 1;
      this.render();
    }
  }

  pick(place) {
    if (place >= this.state.classes.length) return;
    this.chosen = place;
    return this.tool.pick(place);
  }

  // The model's choice, or else the next that has no labels.
  next() {
    const fresh = (image) => this.state.states[image] !== "d";
    const onward = [...this.listed.filter((n) => n > this.image), ...this.listed.filter((n) => n <= this.image)];
    const listed = new Set(onward);
    const wanted = [...new Set([...this.state.order.filter((n) => listed.has(n)), ...onward])].filter(fresh);
    for (const { image } of this.tool.cards ?? []) this.visited.add(image);
    const order = [...wanted.filter((n) => !this.visited.has(n)), ...onward.filter((n) => fresh(n) && this.visited.has(n))];
    return order.length ? this.open(order[0], order) : this.warn("Every image here is done.");
  }

  async #askModel() {
    if (this.tool.askModel) return this.tool.askModel();
    const { image, state } = this;
    if (this.asking || !state.models || this.done || this.fault) return;
    this.asking = true;
    const [proposal] = await call("proposals", { images: [image] }).finally(() => (this.asking = false));
    if (proposal && image === this.image && this.viewport.size) this.tool.propose(proposal);
    if (image !== this.image || state.models !== this.state.models) await this.#askModel();
  }

  async #step(back) {
    await this.outbox.last;
    const [image] = await call("history", { back });
    await this.refresh(true);
    const here = image === undefined || this.tool.cards?.some((card) => card.image === image);
    await (here ? this.reload() : this.open(image));
  }

  async #accept() {
    if (element("accept").disabled) return;
    await this.tool.accept();
    if (this.tool.cards?.every(({ labels, fault }) => labels || fault) ?? true) await this.next();
  }

  #watch(waiting, error) {
    element("saved").value = waiting ? `${waiting} not saved yet` : error ? "" : "Saved";
    if (error) this.warn(`${error.message} ${error.passing ? "Your edits are kept in this browser until they can be saved." : ""}`);
  }

  #filter() {
    const [text, wanted] = [element("search").value.toLowerCase(), element("filter").value];
    this.listed = [...this.names.keys()].filter((n) => this.state.states[n].includes(wanted) && this.names[n].toLowerCase().includes(text));
  }

  #bind() {
    const { viewport } = this;
    const beside = (way) => () => this.open(this.listed[this.listed.indexOf(this.image) + way * (this.tool.cards?.length ?? 1)] ?? this.image);
    const keys = [
      ["1 … 0", "Choose a class"],
      ...this.tool.keys,
      ["Enter", "Accept, and go on", () => this.#accept(), "accept"],
      ["n", "What the model most needs next", () => this.next(), "next"],
      [", PageUp ArrowLeft", "Back in the list", beside(-1)],
      [". PageDown ArrowRight", "On in the list", beside(1)],
      ["Ctrl+z", "Undo", () => this.#step(true), "undo"],
      ["Ctrl+Shift+z Ctrl+y", "Redo", () => this.#step(false), "redo"],
      ["+ =", "Zoom in, as the wheel does", () => viewport.size && viewport.zoom(1.5)],
      ["-", "Zoom out", () => viewport.size && viewport.zoom(1 / 1.5)],
      ["f", "Fit the image", () => viewport.fit()],
      ["Space+drag", "Pan, as the right button does"],
      ["c", "Add a class", () => element("new-class").focus()],
      ["t", "Train the full model", () => this.ask("train", { stop: this.state.full?.status === null }), "train"],
      ["?", "These keys", () => element("keys").showModal(), "help"],
    ];
    for (const [names, meaning, action, id] of keys) {
      element("keys").querySelector("dl").append(make("dt", {}, names), make("dd", {}, meaning));
      element(id)?.addEventListener("click", () => this.act(action));
    }
    addEventListener("click", ({ target, detail }) => detail && target.closest("button, [type=checkbox]")?.blur());
    addEventListener("keydown", (event) => {
      const { target, key, ctrlKey, metaKey, shiftKey, altKey } = event;
      const typing = target.matches("input:not([type=range], [type=checkbox]), select");
      if (typing && key === "Escape") target.blur();
      if (typing || altKey || element("keys").open || (target !== document.body && ["Enter", "Tab", " "].includes(key))) return;
      const name = (ctrlKey || metaKey ? `Ctrl+${shiftKey ? "Shift+" : ""}` : "") + (key.length > 1 ? key : key.toLowerCase());
      const action = CLASS_KEYS.includes(name) ? () => this.pick(CLASS_KEYS.indexOf(name)) : keys.find(([names]) => names.split(" ").includes(name))?.[2];
      if (action) {
        event.preventDefault();
        this.act(() => action(event));
      }
    });
    element("new-class").addEventListener("keydown", async ({ key, target }) => {
      if (key !== "Enter" || !target.value.trim()) return;
      const name = target.value;
      target.value = "";
      await this.ask("set_class", { place: Number.MAX_SAFE_INTEGER, name });
    });
    for (const id of ["features", "learning", "objects"]) {
      element(id).addEventListener("change", ({ target }) => {
        target.blur();
        this.ask("set_options", { features: element("features").value, learning: element("learning").checked, objects: element("objects").checked });
      });
    }
    for (const id of ["search", "filter"]) element(id).addEventListener("input", () => this.act(() => this.#filter()));
    for (const id of ["low", "high"]) element(id).addEventListener("input", viewport.redraw);
    element("list").addEventListener("scroll", () => renderList(this));
  }
}

await new Page(await call("about"), await call("state")).start();
