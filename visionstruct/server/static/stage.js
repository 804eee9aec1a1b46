// Shows one large image with its labels, tracks the current gesture, and accepts the image.

import { classOf, isPoint, withStatus } from "./documents.js";
import { drawBoxes, drawBrush, drawPoints, drawStrokes } from "./drawing.js";
import { Seen } from "./seen.js";
import { TOOLS, boxAt, isClick } from "./tools.js";
import { Layer, Viewport } from "./viewport.js";

export class Stage {
  image = null;
  radius = 4; // the brush's radius, in screen pixels
  display = { low: 0, high: 1, off: new Set() }; // `off` has the names of hidden channels
  #tool; // the tool that the user chose
  #seen = new Seen();
  #saved = []; // strokes that the server has, and the overlay does not show yet

  constructor(page) {
    Object.assign(this, { page, store: page.store, paints: page.tools.includes("brush") });
    this.canvas = Object.assign(document.createElement("canvas"), { id: "canvas" });
    this.viewport = new Viewport(this.canvas, this);
  }

  // The first label decides whether a folder has boxes or points.
  get tools() {
    const drawn = this.paints ? null : this.boxes[0]?.box;
    const only = this.store.state.tool ?? (drawn && (isPoint(drawn) ? "point" : "box"));
    return only ? [only] : this.page.tools;
  }

  get tool() {
    return this.tools.includes(this.#tool) ? this.#tool : this.tools[0];
  }

  set tool(name) {
    this.#tool = name;
  }

  get document() {
    return this.store.document(this.image);
  }

  get boxes() {
    return withStatus(this.document?.items ?? [], "kept", "proposed").filter(({ box }) => box);
  }

  get selection() {
    return this.boxes.find(({ id }) => id === this.selected);
  }

  get editable() {
    return Boolean(this.document) && !this.document.fault && !this.document.replaced;
  }

  get canAccept() {
    return this.editable && Boolean(this.document.done || this.document.whole || this.document.proposal || this.boxes.length);
  }

  open(image) {
    if (image === this.image) return;
    Object.assign(this, { image, selected: null, hidden: false, gesture: null });
    this.#saved = [];
    this.#seen.clear();
  }

  // Updates the canvas from the document.
  update() {
    const { picture, size, channels, fault } = this.document ?? {};
    const shown = fault ? undefined : picture;
    if (shown !== this.picture) {
      this.picture = shown;
      const layers = [(tile) => this.#pictureAt(shown, channels, tile), ...(this.paints ? [(tile) => this.#overlayAt(shown, tile)] : [])];
      this.viewport.show(shown && size, layers.map((address) => new Layer(address, this.viewport.redraw)));
    }
    if (this.viewport.layers[1]) this.viewport.layers[1].hidden = this.hidden;
    this.viewport.redraw();
  }

  settled(operation, answer) {
    if (operation.kind === "stroke" && answer && operation.images[0] === this.image) this.#saved.push(operation);
  }

  press(point) {
    if (!this.tool || !this.editable || !this.page.chosen) return false;
    const { viewport: { scale, size }, radius, selection: selected, boxes, tool, image, picture } = this;
    this.gesture = { tool, image, picture, points: [point], class: this.page.chosen.id, id: crypto.randomUUID(), scale, size, radius, selected, boxes };
    this.hidden &&= this.paints;
    return true;
  }

  drag(point) {
    this.gesture?.points.push(point);
  }

  release() {
    const { gesture } = this;
    if (!gesture) return;
    this.gesture = null;
    this.page.act(() => {
      const operation = TOOLS[gesture.tool].operation(gesture);
      if (operation) this.store.operate({ ...operation, pictures: [gesture.picture] }, [gesture.image]);
      if (gesture.tool === "point") this.selected = null;
      else if (isClick(gesture)) this.selected = boxAt(this.boxes, gesture.points[0], gesture.scale)?.id;
      else if (operation?.items?.[0].id !== this.selected) this.selected = null;
    });
  }

  draw(pen, scale) {
    const { store, gesture, viewport, image } = this;
    const [picture, overlay] = viewport.layers;
    const drawn = gesture && TOOLS[gesture.tool].operation(gesture);
    const document = store.document(image, drawn);
    if (!document || !this.tool || document.picture !== this.picture) return;
    if (!this.paints) {
      const boxes = this.hidden ? [] : withStatus(document.items, "kept", "proposed");
      for (const { id, box } of boxes) if (picture.current && viewport.shows(box)) this.#seen.mark(id);
      return (this.tool === "point" ? drawPoints : drawBoxes)(pen, scale, boxes, store.classes, this.selected);
    }
    if (overlay.current) {
      this.#saved = [];
      if (picture.current) this.#markMask();
    }
    const pending = store.outbox.pending.filter(({ kind, images }) => kind === "stroke" && images[0] === image);
    drawStrokes(pen, [...this.#saved, ...pending, ...(drawn ? [drawn] : [])], store.classes);
    const colour = this.tool === "eraser" ? "#fff" : this.page.chosen?.colour;
    if (viewport.pointer) drawBrush(pen, scale, viewport.pointer, this.radius, colour);
  }

  // A class's key relabels the selected box.
  pick(id) {
    const { selection } = this;
    if (selection && (selection.class !== id || selection.status !== "kept")) this.#operate({ kind: "put", items: [{ ...selection, class: id, status: "kept" }] });
    if (this.paints) this.tool = "brush";
  }

  // Returns whether the image was accepted. Proposals that the user has not seen are shown first.
  accept() {
    if (!this.canAccept) return false;
    const { whole, proposal, done } = this.document;
    const ids = withStatus(this.boxes, "proposed").map(({ id }) => id);
    if ((this.paints && !whole ? [proposal] : ids).every((id) => this.#seen.has(id))) {
      if (!done) this.#operate({ kind: "accept", ids });
      return true;
    }
    this.hidden = false;
    this.viewport.fit();
    this.page.tell("Nothing was accepted, since you had not seen the proposal. Look at it, and press Enter again.");
    return false;
  }

  empty() {
    if (this.editable) this.#operate({ kind: "empty", ids: this.boxes.map(({ id }) => id) });
    return this.editable;
  }

  remove() {
    if (this.selection) this.#operate({ kind: "remove", ids: [this.selected] });
  }

  reopen() {
    if (this.document?.done) this.#operate({ kind: "reopen" });
  }

  selectNext() {
    const ids = this.boxes.map(({ id }) => id);
    this.selected = ids[(ids.indexOf(this.selected) + 1) % ids.length];
  }

  get guidance() {
    const { document, boxes, selection, store } = this;
    const count = this.paints ? document.objects : this.tool === "point" ? boxes.length : null;
    const objects = Number.isInteger(count) ? `${count} ${count === 1 ? "object" : "objects"}. ` : "";
    if (selection) return `Selected: ${classOf(store.classes, selection.class).name}. Drag it${this.tool === "box" ? " or an edge" : ""}; a class's key relabels it; Delete removes it; Esc lets go.`;
    if (document.done) return `${objects}This image is done. You can still correct it, or press N for the next.`;
    if (document.whole) return `${objects}This mask is reopened. Paint on it, and press Enter when it is right.`;
    if (document.proposal) return `${objects}Dab where the mask is wrong, and press Enter when it is right.`;
    if (this.paints) return store.state.hint ? `${store.state.hint} The keys 1 and 2 choose the class.` : "A first mask is on its way. You can go on painting.";
    const open = withStatus(boxes, "proposed").length;
    if (open && this.tool === "point") return `${objects}The rings are proposals. Click the wrong ones, click each missing object, and press Enter.`;
    if (this.tool === "point") return `${count ? objects : ""}Click every object and press Enter, or press X if there is none. ${store.state.hint ?? ""}`;
    if (open) return `${open} dashed ${open > 1 ? "boxes are proposals" : "box is a proposal"}. Mend or delete the wrong ones, add any missing, and press Enter.`;
    return `Draw a box around every object and press Enter, or press X if there is none. ${this.tools.length > 1 ? "To count by clicks, press P." : (store.state.hint ?? "")}`;
  }

  #operate(body) {
    this.store.operate(body, [this.image]);
  }

  // The overlay shows the server's proposal or, where it has none, the one in the address.
  #markMask() {
    const id = this.store.documents.get(this.image).proposal ?? this.store.proposals.get(this.image)?.id;
    this.#seen.mark(id);
    if (id && id !== this.counted && this.store.state.objects) this.page.quietly(() => this.store.refresh([this.image]));
    this.counted = id;
  }

  #pictureAt(picture, channels, tile) {
    const { low, high, off } = this.display;
    const chosen = [...channels.keys()].filter((n) => !off.has(channels[n]));
    return `/picture/${picture}/${tile}?channels=${chosen.join() || 0}&low=${low}&high=${Math.max(high, low + 0.01)}`;
  }

  #overlayAt(picture, tile) {
    const { documents, proposals } = this.store;
    return `/overlay/${picture}/${tile}?proposal=${proposals.get(this.image)?.id ?? ""}&revision=${documents.get(this.image)?.revision}`;
  }
}
