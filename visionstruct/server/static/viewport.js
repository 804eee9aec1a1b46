// Pans and zooms one image on the canvas, from tiles, and hands the pointer to a tool.

import { PanZoom } from "../panzoom.js";

const TILE = 512;
const MARGIN = 12;
const MOST_ZOOM = 48;
const KEPT_TILES = 96;

export class Layer {
  // `address` gives a tile's URL. An outdated tile shows until the new one has come.
  constructor(address, redraw) {
    Object.assign(this, { address, redraw, tiles: new Map() });
  }

  get loading() {
    return [...this.tiles.values()].some((tile) => tile.loading);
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
      picture.decode().then(() => (tile.picture = picture), () => {}).then(() => {
        tile.loading = false;
        this.redraw();
      });
    }
    return tile.picture;
  }
}

export class Viewport extends PanZoom {
  constructor(canvas) {
    super(() => this.redraw(), MOST_ZOOM);
    Object.assign(this, { canvas, pen: canvas.getContext("2d"), size: null, layers: [], tool: {} });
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

  // It leaves a margin, and room below for the tool bar.
  fit() {
    if (!this.size) return this.redraw();
    super.fit(this.size, [this.canvas.clientWidth - 2 * MARGIN, this.canvas.clientHeight - 6 * MARGIN]);
    Object.assign(this, { x: this.x + MARGIN, y: this.y + MARGIN });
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
    if (!this.size) return;
    canvas.dataset.view = [this.x, this.y, scale];
    pen.setTransform(ratio * scale, 0, 0, ratio * scale, ratio * this.x, ratio * this.y);
    pen.imageSmoothingEnabled = scale < 2;
    const coarsest = Math.max(Math.ceil(Math.log2(Math.max(...this.size) / TILE)), 0);
    const level = Math.min(Math.max(Math.floor(-Math.log2(scale * ratio)), 0), coarsest);
    this.#drawLayer(this.layers[0], coarsest); // so that a pan never shows a gap
    for (const layer of this.layers) if (!layer.hidden) this.#drawLayer(layer, level);
    this.tool.draw?.(pen, scale);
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
    return this.at(offsetX, offsetY);
  }

  #press(event) {
    if (!this.size) return;
    document.activeElement.blur();
    this.canvas.setPointerCapture(event.pointerId);
    this.drag = event.button || this.spaced || !this.tool.press ? "pan" : "tool";
    if (this.drag === "tool") this.tool.press(this.#place(event), event);
    this.redraw();
  }

  #move(event) {
    if (this.drag === "pan") this.pan(event.movementX, event.movementY);
    else if (this.drag) this.tool.drag(this.#place(event));
    this.#hover(this.#place(event));
  }

  #hover(place) {
    this.pointer = place;
    this.redraw();
  }

  #release() {
    if (this.drag === "tool") this.tool.release();
    this.drag = null;
    this.redraw();
  }
}
