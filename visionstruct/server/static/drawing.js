// Draws boxes, points and strokes on the canvas, in the image's pixels.

import { classOf } from "./documents.js";

const NAMED_BOXES = 30; // with more boxes, their names would hide the picture

export function drawBoxes(pen, scale, boxes, classes, selected) {
  pen.font = `600 ${12 / scale}px system-ui`;
  for (const one of boxes) {
    const [x0, y0, x1, y1] = one.box;
    const { colour, name } = classOf(classes, one.class);
    pen.setLineDash(one.status === "proposed" ? [6 / scale, 4 / scale] : []);
    for (const [style, width] of [["#0009", 4], [colour, 2]]) {
      Object.assign(pen, { strokeStyle: style, lineWidth: width / scale });
      pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
    }
    pen.fillStyle = colour;
    if (one.id === selected || (classes.length > 1 && boxes.length < NAMED_BOXES)) {
      pen.fillRect(x0 - 1 / scale, y0 - 17 / scale, pen.measureText(name).width + 8 / scale, 16 / scale);
      pen.fillStyle = "#06121a";
      pen.fillText(name, x0 + 3 / scale, y0 - 5 / scale);
    }
    pen.fillStyle = "#fff";
    for (const x of one.id === selected ? [x0, x1] : []) {
      for (const y of [y0, y1]) pen.fillRect(x - 4 / scale, y - 4 / scale, 8 / scale, 8 / scale);
    }
  }
}

// A kept point is a dot, and a proposed one a ring.
export function drawPoints(pen, scale, points, classes, selected) {
  for (const { id, box: [x, y], status, class: of } of points) {
    const { colour } = classOf(classes, of);
    pen.beginPath();
    pen.arc(x, y, (id === selected ? 8 : status === "kept" ? 2.5 : 4.5) / scale, 0, 2 * Math.PI);
    for (const [style, width] of [["#000c", 4], [colour, 2]]) {
      Object.assign(pen, { strokeStyle: style, lineWidth: width / scale, fillStyle: colour });
      pen.stroke();
    }
    if (status === "kept" && id !== selected) pen.fill();
  }
}

export function drawStrokes(pen, strokes, classes) {
  pen.lineCap = pen.lineJoin = "round";
  for (const { class: id, radius, points } of strokes) {
    pen.strokeStyle = classOf(classes, id)?.colour ?? "#fff8";
    pen.lineWidth = 2 * Math.floor(radius) + 1;
    pen.beginPath();
    pen.moveTo(points[0][0] + 0.01, points[0][1]);
    for (const point of points) pen.lineTo(...point);
    pen.stroke();
  }
}

export function drawBrush(pen, scale, place, radius, colour) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 / scale });
  pen.beginPath();
  pen.arc(...place, radius / scale, 0, 2 * Math.PI);
  pen.stroke();
}
