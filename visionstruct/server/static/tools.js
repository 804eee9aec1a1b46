// A tool is a function from a gesture to an operation, and has no state of its own.
// A gesture has its points, in the image's pixels, and all that was chosen when it began.

import { area, distance, withStatus } from "./documents.js";

const GRIP = 6; // screen pixels within which a point, or a selected box's edge, can be grabbed
const CLICK = 3; // screen pixels within which a gesture is a click

export function isClick({ points: [[x, y], ...rest], scale }) {
  return rest.every((point) => Math.hypot(point[0] - x, point[1] - y) * scale <= CLICK);
}

// Returns the smallest box under a point.
export function boxAt(items, point, scale) {
  const around = ({ box }) => point.every((value, n) => box[n] - GRIP / scale < value && value < box[n + 2] + GRIP / scale);
  return withStatus(items, "kept", "proposed").filter(around).sort((a, b) => area(a.box) - area(b.box))[0];
}

// A drag draws a new box, unless it starts on the selected one.
function box(gesture) {
  if (isClick(gesture)) return null;
  const { points, selected, scale, size, id } = gesture;
  const [start, end] = [points[0], points.at(-1)];
  const held = selected && boxAt([selected], start, scale);
  const old = held ?? { id, class: gesture.class, box: [...start, ...start] };
  const near = (n) => Math.abs(old.box[n] - start[n % 2]) < Math.min(GRIP / scale, (old.box[(n % 2) + 2] - old.box[n % 2]) / 3);
  const edges = held ? [0, 1, 2, 3].filter(near) : [2, 3];
  const shift = end.map((value, n) => (edges.length ? value - start[n] : clamp(value - start[n], -old.box[n], size[n] - old.box[n + 2])));
  const [x0, y0, x1, y1] = old.box.map((edge, n) => Math.round(clamp(edge + (!edges.length || edges.includes(n)) * shift[n % 2], 0, size[n % 2])));
  const item = { ...old, status: "kept", box: [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)] };
  return area(item.box) >= 1 ? { kind: "put", items: [item] } : null;
}

// A click adds a point or removes the one there, and a drag moves it. A hasty click is still a click.
function point(gesture) {
  const { points, boxes, scale, size, id } = gesture;
  const away = ({ box }) => distance(box, points[0]) * scale;
  const [held] = boxes.filter((one) => away(one) <= GRIP).sort((a, b) => away(a) - away(b));
  if (held && distance(points[0], points.at(-1)) * scale <= GRIP) return { kind: "remove", ids: [held.id] };
  if (!held && points[0].some((value, n) => value < 0 || value > size[n])) return null;
  const place = points.at(held ? -1 : 0).map((value, n) => Math.round(10 * clamp(value, 0, size[n])) / 10);
  return { kind: "put", items: [{ ...(held ?? { id, class: gesture.class }), status: "kept", box: [...place, ...place] }] };
}

function stroke({ points, radius, scale }, of) {
  return { kind: "stroke", class: of, radius: Math.max(radius / scale, 0.5), points };
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const TOOLS = {
  box: { title: "Box", key: "b", operation: box, gestures: "Drag: a new box · Click: select a box, to move, resize, relabel or delete it" },
  point: { title: "Point", key: "p", operation: point, gestures: "Click: add a point, or remove one · Drag a point: move it" },
  brush: { title: "Brush", key: "b", operation: (gesture) => stroke(gesture, gesture.class), gestures: "Drag or click: paint the chosen class · [ and ]: size" },
  eraser: { title: "Eraser", key: "e", operation: (gesture) => stroke(gesture, 0), gestures: "Drag: erase strokes · [ and ]: size" },
};
