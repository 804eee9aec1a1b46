// Drawing and mending boxes. A proposal is dashed, and no label until it is accepted or touched.

const GRIP = 7; // pixels of the screen, within which an edge is taken
const SAME = 0.3; // the overlap from which a proposal is a box that is there already

const area = ([x0, y0, x1, y1]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);

function overlap(a, b) {
  const shared = area(a.map((edge, n) => (n < 2 ? Math.max : Math.min)(edge, b[n])));
  return shared / (area(a) + area(b) - shared);
}

export class Boxes {
  boxes = [];

  constructor(page) {
    this.page = page;
    this.keys = [
      ["Delete Backspace", "Delete the selected box", () => this.#remove()],
      ["Tab", "Select the next box", () => (this.selected = this.boxes[(this.boxes.indexOf(this.selected) + 1) % this.boxes.length])],
      ["Escape", "Select nothing", () => (this.selected = null)],
      ["h", "Hide or show the boxes", () => (this.hidden = !this.hidden)],
      ["x", "No objects in this image", () => this.#empty(), "empty"],
      ["Shift+drag", "Draw inside another box"],
    ];
  }

  open(labels, same) {
    const proposed = same ? this.proposed : [];
    Object.assign(this, { saved: labels.boxes, boxes: structuredClone(labels.boxes), selected: null, touched: false, proposed: [] });
    this.propose({ boxes: proposed });
    return [];
  }

  update(labels) {
    if (!this.page.outbox.waiting) this.saved = labels.boxes;
  }

  // A newer model must not move what the user is mending, nor bring back what was deleted.
  propose({ boxes }) {
    if (this.touched || this.page.done) return;
    const own = this.boxes.filter(({ proposed }) => !proposed);
    const news = boxes.filter(({ box }) => own.every((other) => overlap(box, other.box) < SAME));
    this.proposed = boxes;
    this.boxes = [...own, ...structuredClone(news).map((one) => ({ ...one, proposed: true }))];
  }

  get canAccept() {
    return this.boxes.length > 0;
  }

  get hint() {
    const open = this.boxes.filter(({ proposed }) => proposed).length;
    if (open) return `${open} dashed ${open > 1 ? "boxes are proposals" : "box is a proposal"}. Mend or delete the wrong ones, then accept.`;
    return this.page.state.hint ?? "Drag to draw a box around every object.";
  }

  pick(place) {
    if (!this.selected) return;
    Object.assign(this.selected, { label: this.page.state.classes[place].name, proposed: false });
    this.#save();
  }

  accept() {
    for (const one of this.boxes) one.proposed = false;
    return this.#save(true);
  }

  press(point, { shiftKey }) {
    const reach = GRIP / this.page.viewport.scale;
    const around = ({ box }) => point.every((value, n) => box[n] - reach < value && value < box[n + 2] + reach);
    const under = shiftKey || this.hidden ? [] : this.boxes.filter(around).sort((a, b) => area(a.box) - area(b.box));
    this.selected = under.includes(this.selected) && this.#edges(this.selected, point, reach).length ? this.selected : under[0];
    let edges = this.selected && this.#edges(this.selected, point, reach);
    const drawing = !this.selected;
    if (drawing) {
      const label = this.page.state.classes[this.page.chosen]?.name;
      if (label === undefined) return this.page.warn("Add a class first.");
      this.boxes.push((this.selected = { box: [...point, ...point], label }));
      edges = [2, 3];
    }
    this.hold = { point, drawing, box: [...this.selected.box], edges: edges.length ? edges : [0, 1, 2, 3] };
  }

  drag(point) {
    if (!this.hold) return;
    const { box, edges, point: start } = this.hold;
    this.hold.moved ||= Math.hypot(point[0] - start[0], point[1] - start[1]) * this.page.viewport.scale > 3;
    if (!this.hold.moved) return;
    const size = this.page.viewport.size;
    const shift = point.map((value, n) => (edges.length < 4 ? value - start[n] : Math.min(Math.max(value - start[n], -box[n]), size[n] - box[n + 2])));
    const [x0, y0, x1, y1] = box.map((edge, n) => Math.round(Math.min(Math.max(edge + edges.includes(n) * shift[n % 2], 0), size[n % 2])));
    this.selected.box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }

  release() {
    const { hold, selected } = this;
    this.hold = null;
    if (hold?.moved && area(selected.box) >= 1) {
      selected.proposed = false;
      this.#save();
    } else if (hold?.drawing) {
      this.boxes.pop();
      this.selected = null;
    } else if (hold) selected.box = hold.box;
  }

  draw(pen, scale) {
    pen.font = `600 ${12 / scale}px system-ui`;
    for (const one of this.hidden ? [] : this.boxes) {
      const [x0, y0, x1, y1] = one.box;
      const { colour = "#fff", name = one.label } = this.#classOf(one) ?? {};
      pen.setLineDash(one.proposed ? [6 / scale, 4 / scale] : []);
      for (const [style, width] of [["#0009", 4], [colour, 2]]) {
        Object.assign(pen, { strokeStyle: style, lineWidth: width / scale });
        pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
      }
      pen.fillStyle = colour;
      if (one === this.selected || (this.page.state.classes.length > 1 && this.boxes.length < 30)) {
        pen.fillRect(x0 - 1 / scale, y0 - 17 / scale, pen.measureText(name).width + 8 / scale, 16 / scale);
        pen.fillStyle = "#06121a";
        pen.fillText(name, x0 + 3 / scale, y0 - 5 / scale);
      }
      pen.fillStyle = "#fff";
      for (const x of one === this.selected ? [x0, x1] : []) {
        for (const y of [y0, y1]) pen.fillRect(x - 3 / scale, y - 3 / scale, 6 / scale, 6 / scale);
      }
    }
  }

  #classOf({ label }) {
    return this.page.state.classes.find(({ name, was }) => name === label || was.includes(label));
  }

  #edges({ box }, point, reach) {
    const near = (n) => Math.abs(box[n] - point[n % 2]) < Math.min(reach, (box[(n % 2) + 2] - box[n % 2]) / 3);
    return [0, 1, 2, 3].filter(near);
  }

  #remove() {
    if (!this.selected) return;
    this.boxes = this.boxes.filter((one) => one !== this.selected);
    this.selected = null;
    this.#save();
  }

  async #empty() {
    this.boxes = [];
    await this.#save(true);
    this.page.next();
  }

  #save(done = this.boxes.length > 0 && !this.boxes.some(({ proposed }) => proposed)) {
    const plain = (one) => ({ box: one.box, label: this.#classOf(one)?.name ?? one.label, difficult: Boolean(one.difficult) });
    const [before, boxes] = [this.saved.map(plain), this.boxes.filter(({ proposed }) => !proposed).map(plain)];
    Object.assign(this, { saved: structuredClone(boxes), touched: true });
    return this.page.edit({ before, boxes, done });
  }
}
