// Applies operations to a document and to the classes, so that they show before the server answers.
// Operations are idempotent, so a snapshot may already hold one.

const SAME = 0.3; // the IoU from which a proposal matches a box that the user has kept or rejected
const UNCOLOURED = "#98a3b3";

export const area = ([x0, y0, x1, y1]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);
export const withStatus = (items, ...statuses) => items.filter(({ status }) => statuses.includes(status));
export const classOf = (classes, id) => classes.find((one) => one.id === id || one.merged.includes(id));

export const isPoint = ([x0, y0, x1, y1]) => x0 === x1 && y0 === y1;
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function overlap(a, b) {
  const shared = area(a.map((edge, n) => (n < 2 ? Math.max : Math.min)(edge, b[n])));
  return shared / (area(a) + area(b) - shared);
}

// Returns whether a proposal can be shown in the document without replacing anything.
export function isBlank({ done, items, whole, proposal, fault, replaced }) {
  return !(done || items.length || whole || proposal || fault || replaced);
}

export function withProposal(document, { id, model, items }) {
  return { ...document, proposal: id, model, items };
}

export function applied(document, operation, place) {
  const { kind, ids, proposal, newer } = operation;
  const now = proposal && isBlank(document) ? withProposal(document, proposal) : document;
  const marked = (status, ...from) => now.items.map((one) => (ids?.includes(one.id) && from.includes(one.status) ? { ...one, status } : one));
  const finished = (items) => ({ ...now, done: true, whole: "whole" in now || undefined, items: withStatus(items, "kept", "rejected") });
  switch (kind) {
    case "label": {
      const classes = operation.classes[place];
      return { ...now, done: Boolean(classes), items: (classes ?? []).map((id) => ({ id, class: id, status: "kept" })) };
    }
    case "put": {
      const items = new Map([...now.items, ...operation.items].map((one) => [one.id, one]));
      return { ...now, items: [...items.values()] };
    }
    case "remove":
      return { ...now, items: marked("rejected", "kept", "proposed") };
    case "empty":
      return finished(marked("rejected", "kept", "proposed"));
    case "accept":
      return finished(marked("kept", "proposed"));
    case "reopen":
      return { ...now, done: false };
    case "propose": {
      const judged = withStatus(now.items, "kept", "rejected");
      const differ = (a, b) => (newer.reach ? distance(a, b) > newer.reach : overlap(a, b) < SAME);
      const items = newer.items.filter(({ box }) => judged.every((one) => differ(box, one.box)));
      return now.done ? now : { ...withProposal(now, newer), whole: now.whole && false, items: [...judged, ...items] };
    }
    default:
      return now;
  }
}

export function reclassed(classes, operation) {
  const { kind, class: id, name, colour, into } = operation;
  const changed = (own, change) => classes.map((one) => (one.id === own ? { ...one, ...change(one) } : one));
  const old = classes.find((one) => one.id === id);
  if (kind === "add") return classOf(classes, id) ? classes : [...classes, { id, name, colour: UNCOLOURED, merged: [] }];
  if (kind === "rename") return changed(id, () => ({ name }));
  if (kind === "recolour") return changed(id, () => ({ colour }));
  if (kind === "drop") return classes.filter((one) => one !== old);
  if (kind !== "merge" || !old) return classes;
  return changed(into, ({ merged }) => ({ merged: [...merged, id, ...old.merged] })).filter((one) => one.id !== id);
}
