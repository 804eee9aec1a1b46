// Pans and zooms one tiled image on the canvas, and passes pointer events to its owner.

import { PanZoom } from "../panzoom.js";
import { RETRY_MS, pause } from "./api.js";

const TILE = 512;
const MARGIN = 12;
const MOST_ZOOM = 48;
const KEPT_TILES = 96;

export class Layer {
  // `address` gives a tile's URL. An outdated tile shows until the new one has come, and
  // `current` says whether the last drawing had none of those.
  constructor(address, redraw) {
    Object.assign(this, { address, redraw, tiles: new Map() });
  }

  tile(place) {
    const key = place.join("/");
    const tile = this.tiles.get(key) ?? {};
    this.tiles.delete(key);
    this.tiles.set(key, tile);
    if (this.tiles.size > KEPT_TILES) this.tiles.delete(this.tiles.keys().next().value);
    const url = this.address(key);
    if (tile.url !== url && !tile.loading) {
      const picture = Object.assign(new Image(), { src: url });
      Object.assign(tile, { url, loading: true });
      const failed = () => pause(RETRY_MS).then(() => (tile.url = null));
      picture.decode().then(() => Object.assign(tile, { picture, shown: url }), failed).then(() => {
        tile.loading = false;
        this.redraw();
      });
    }
    this.current &&= tile.shown === url;
    return tile.picture;
  }
}

export class Viewport extends PanZoom {
  // The `owner` has the methods press, drag, release and draw.
  constructor(canvas, owner) {
    super(() => this.redraw(), MOST_ZOOM);
    Object.assign(this, { canvas, pen: canvas.getContext("2d"), size: null, layers: [], owner });
    new ResizeObserver(() => (this.moved ? this.redraw() : this.fit())).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.size && this.wheel(event, event.offsetX, event.offsetY), { passive: false });
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    for (const end of ["pointerup", "pointercancel"]) canvas.addEventListener(end, () => this.#release());
    canvas.addEventListener("pointerleave", () => this.#hover(null));
    for (const type of ["keydown", "keyup"]) {
      addEventListener(type, ({ key }) => key === " " && (this.spaced = type === "keydown"));
    }
  }

  show(size, layers) {
    Object.assign(this, { size, layers });
    this.fit();
  }

  fit() {
    if (!this.size || !this.canvas.clientWidth) return this.redraw();
    super.fit(this.size, [this.canvas.clientWidth - 2 * MARGIN, this.canvas.clientHeight - 2 * MARGIN]);
    Object.assign(this, { x: this.x + MARGIN, y: this.y + MARGIN });
  }

  // Whether any of a box is in view.
  shows([x0, y0, x1, y1]) {
    const [[left, top], [right, bottom]] = [this.at(0, 0), this.at(this.canvas.clientWidth, this.canvas.clientHeight)];
    return x0 <= right && left <= x1 && y0 <= bottom && top <= y1;
  }

  redraw = () => {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      this.#draw();
    });
  };

  #draw() {
    const { canvas, pen, scale } = this;
    const ratio = devicePixelRatio;
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
    delete canvas.dataset.view;
    if (!this.size || !canvas.width) return;
    canvas.dataset.view = [this.x, this.y, scale];
    pen.setTransform(ratio * scale, 0, 0, ratio * scale, ratio * this.x, ratio * this.y);
    pen.imageSmoothingEnabled = scale < 2;
    const coarsest = Math.max(Math.ceil(Math.log2(Math.max(...this.size) / TILE)), 0);
    const level = Math.min(Math.max(Math.floor(-Math.log2(scale * ratio)), 0), coarsest);
    this.#drawLayer(this.layers[0], coarsest); // so that a pan never shows a gap
    for (const layer of this.layers) {
      layer.current = !layer.hidden;
      if (!layer.hidden) this.#drawLayer(layer, level);
    }
    this.owner.draw(pen, scale);
  }

  #drawLayer(layer, level) {
    const step = 2 ** level;
    const [columns, rows] = [[this.x, this.canvas.clientWidth], [this.y, this.canvas.clientHeight]].map(
      ([start, length], axis) => [Math.max(-start / this.scale, 0), Math.min((length - start) / this.scale, this.size[axis])],
    );
    for (let row = Math.floor(rows[0] / (TILE * step)); row * TILE * step < rows[1]; row++) {
      for (let column = Math.floor(columns[0] / (TILE * step)); column * TILE * step < columns[1]; column++) {
        const tile = layer.tile([level, column, row]);
        if (tile) this.pen.drawImage(tile, column * TILE * step, row * TILE * step, tile.width * step, tile.height * step);
      }
    }
  }

  #place({ offsetX, offsetY }) {
    return this.at(offsetX, offsetY).map((value) => Math.round(10 * value) / 10);
  }

  #press(event) {
    if (!this.size || this.drag) return;
    document.activeElement.blur();
    this.canvas.setPointerCapture(event.pointerId);
    this.drag = event.button || this.spaced || !this.owner.press(this.#place(event)) ? "pan" : "tool";
    this.redraw();
  }

  #move(event) {
    if (this.drag === "pan") this.pan(event.movementX, event.movementY);
    else if (this.drag) this.owner.drag(this.#place(event));
    this.#hover(this.#place(event));
  }

  #hover(place) {
    this.pointer = place;
    this.redraw();
  }

  #release() {
    if (this.drag === "tool") this.owner.release();
    this.drag = null;
    this.redraw();
  }
}
