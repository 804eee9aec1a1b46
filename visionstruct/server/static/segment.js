// Strokes, and the mask that follows them.

import { element } from "./api.js";
import { Layer } from "./viewport.js";

export class Strokes {
  erasing = false;
  fresh = []; // strokes that the overlay does not show yet

  constructor(page) {
    this.page = page;
    this.keys = [
      ["b", "Brush", () => this.#erase(false), "brush"],
      ["e", "Eraser", () => this.#erase(true), "eraser"],
      ["[", "Smaller brush", () => this.#resize(-1)],
      ["]", "Larger brush", () => this.#resize(1)],
      ["h", "Hide or show the mask", () => this.#toggle()],
      ["r", "Take back an accepted mask", () => this.#reopen(), "reopen"],
    ];
  }

  open(labels) {
    const { image, viewport } = this.page;
    Object.assign(this, { labels, fresh: [] });
    this.overlay = new Layer((tile) => `/overlay/${image}/${tile}?${this.labels.revision}-${this.colours}`, viewport.redraw);
    return [this.overlay];
  }

  update(labels) {
    if (labels.revision >= this.labels.revision) Object.assign(this.labels, labels);
  }

  propose(labels) {
    this.update(labels);
  }

  get colours() {
    return this.page.state.classes.map(({ colour }) => colour.slice(1)).join("").slice(-600);
  }

  get canAccept() {
    return this.labels?.predicted || this.page.done;
  }

  get hint() {
    const count = this.labels?.objects ?? null;
    const objects = count === null ? "" : `${count} objects. `;
    element("reopen").hidden = !this.page.done;
    if (this.page.done) return `${objects}This mask is accepted. Strokes now paint on it.`;
    if (this.labels?.predicted) return `${objects}Dab where the mask is wrong, and accept it when it is right.`;
    return this.page.state.hint ?? "A first mask is on its way. You can go on painting.";
  }

  pick() {
    this.#erase(false);
  }

  async accept() {
    await this.page.outbox.last;
    await this.page.edit({ kind: "accept", revision: this.labels.revision });
  }

  press(point) {
    const radius = Math.max(element("radius").value / this.page.viewport.scale, 0.5);
    this.stroke = { kind: "stroke", value: this.erasing ? 0 : this.page.chosen + 1, radius, points: [point] };
    this.fresh.push(this.stroke);
  }

  drag(point) {
    this.stroke.points.push(point.map((value) => Math.round(10 * value) / 10));
  }

  release() {
    const { stroke } = this;
    this.page.edit({ ...stroke }).catch(() => {}).then(() => (stroke.saved = true));
  }

  draw(pen, scale) {
    if (!this.overlay?.loading) this.fresh = this.fresh.filter(({ saved }) => !saved);
    pen.lineCap = pen.lineJoin = "round";
    for (const { value, radius, points } of this.fresh) {
      pen.strokeStyle = this.page.state.classes[value - 1]?.colour ?? "#fff8";
      pen.lineWidth = 2 * Math.floor(radius) + 1;
      pen.beginPath();
      pen.moveTo(points[0][0] + 0.01, points[0][1]);
      for (const point of points) pen.lineTo(...point);
      pen.stroke();
    }
    if (!this.page.viewport.pointer) return;
    pen.strokeStyle = this.erasing ? "#fff" : this.page.state.classes[this.page.chosen].colour;
    pen.lineWidth = 1.5 / scale;
    pen.beginPath();
    pen.arc(...this.page.viewport.pointer, element("radius").value / scale, 0, 2 * Math.PI);
    pen.stroke();
  }

  #erase(on) {
    this.erasing = on;
    element("brush").ariaPressed = !on;
    element("eraser").ariaPressed = on;
  }

  #resize(way) {
    element("radius").valueAsNumber += way * Math.ceil(element("radius").value / 5);
  }

  #toggle() {
    this.overlay.hidden = !this.overlay.hidden;
  }

  async #reopen() {
    await this.page.edit({ kind: "reopen" });
    await this.page.reload();
  }
}
