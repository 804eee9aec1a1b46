// The position and scale of an image in a frame, for the reports' viewer and the labelling page.

export class PanZoom {
  // `changed` is called after every move. A scale is in screen pixels per image pixel.
  constructor(changed, most) {
    Object.assign(this, { changed, most, x: 0, y: 0, scale: 1, fitted: 1 });
  }

  get zoomed() {
    return this.scale > 1.001 * this.fitted;
  }

  // With `confined`, the image then always covers the place where it was fitted.
  fit(size, frame, confined = false) {
    const fitted = Math.min(frame[0] / size[0], frame[1] / size[1], confined ? Infinity : this.most);
    const [x, y] = [0, 1].map((axis) => (frame[axis] - fitted * size[axis]) / 2);
    Object.assign(this, { size, frame, confined, fitted, scale: fitted, x, y, moved: false });
    this.changed();
  }

  // The point of the image under (x, y) stays there.
  zoom(factor, x = this.frame[0] / 2, y = this.frame[1] / 2) {
    const least = this.confined ? this.fitted : this.fitted / 2;
    const by = Math.max(Math.min(this.scale * factor, this.most), least) / this.scale;
    const beside = this.at(x, y).some((place, axis) => place < 0 || place > this.size[axis]);
    this.scale *= by;
    this.pan((x - this.x) * (1 - by), (y - this.y) * (1 - by), beside);
  }

  // With `flush`, a confined image also closes any gap that it can.
  pan(across, down, flush = false) {
    [this.x, this.y] = [this.x + across, this.y + down].map((start, axis) => {
      const spare = this.frame[axis] - this.scale * this.size[axis];
      const margin = Math.max(flush ? spare : this.frame[axis] - this.fitted * this.size[axis], 0) / 2;
      return this.confined ? Math.min(Math.max(start, spare - margin), margin) : start;
    });
    this.moved = true;
    this.changed();
  }

  // Converts a screen position to the image's pixels.
  at(x, y) {
    return [(x - this.x) / this.scale, (y - this.y) / this.scale];
  }

  wheel(event, x, y) {
    event.preventDefault();
    this.zoom(2 ** (-event.deltaY / 300), x, y);
  }
}
