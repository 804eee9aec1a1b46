// The list of images, and the panel of classes, model and score.

import { element, make } from "./api.js";

const ROW = 26; // pixels; only the rows in view exist

export const CLASS_KEYS = "1234567890";

export function renderList(page) {
  const { names, state, listed, image } = page;
  const first = Math.floor(element("list").scrollTop / ROW);
  const shown = listed.slice(first, first + Math.ceil(innerHeight / ROW));
  const signature = JSON.stringify([first, image, listed.length, state.unfamiliar, shown.map((n) => [n, state.states[n]])]);
  const count = (kind) => state.states.split(kind).length - 1;
  element("tally").textContent = `${count("d")} of ${names.length} done${count("s") ? `, ${count("s")} started` : ""}`;
  if (signature === element("rows").dataset.signature) return;
  element("rows").dataset.signature = signature;
  element("rows").style.height = `${ROW * listed.length}px`;
  element("rows").replaceChildren(...shown.map((number, place) => {
    const unlike = state.unfamiliar.includes(number) && state.states[number] === "n";
    const title = names[number] + (unlike ? " is unlike the labelled images" : "");
    const row = make("li", { title, className: unlike ? "unfamiliar" : state.states[number] }, names[number]);
    row.style.top = `${ROW * (first + place)}px`;
    row.ariaCurrent = number === image ? "true" : null;
    row.addEventListener("click", () => page.open(number));
    return row;
  }));
}

export function revealRow(place) {
  const list = element("list");
  const top = ROW * place;
  if (top < list.scrollTop || top + ROW > list.scrollTop + list.clientHeight) list.scrollTop = top - list.clientHeight / 2;
}

export function renderClasses(page) {
  const signature = JSON.stringify([page.state.classes, page.chosen]);
  if (signature === element("classes").dataset.signature) return;
  element("classes").dataset.signature = signature;
  element("classes").replaceChildren(...page.state.classes.map(({ name, colour }, place) => {
    const swatch = make("input", { type: "color", value: colour, ariaLabel: `The colour of ${name}` });
    const pick = make("button", { className: "pick", title: name }, make("span", {}, name), make("kbd", {}, CLASS_KEYS[place] ?? ""));
    const rename = make("button", { className: "rename", title: "Rename", ariaLabel: `Rename ${name}` }, "✎");
    pick.ariaPressed = place === page.chosen && page.task !== "classify";
    pick.addEventListener("click", () => page.act(() => page.pick(place)));
    swatch.addEventListener("change", () => page.ask("set_class", { place, name, colour: swatch.value }));
    rename.addEventListener("click", () => page.ask("set_class", { place, name: prompt("The class's name", name) ?? name }));
    return make("li", {}, swatch, pick, rename);
  }));
}

export function renderModel({ state }) {
  const { step, error, models, score, full } = state;
  element("step").textContent = step ? `${step[0].toUpperCase()}${step.slice(1)}…` : models ? "Up to date" : "None yet";
  element("step").className = step ? "busy" : "";
  Object.assign(element("error"), { hidden: !error, textContent: `Training failed: ${error}. Your labels are saved.` });
  const options = JSON.stringify([state.features, state.learning, state.objects]);
  if (options !== element("features").dataset.signature) { // or a click would be undone until the server answers
    Object.assign(element("features"), { value: state.features }).dataset.signature = options;
    for (const id of ["learning", "objects"]) element(id).checked = state[id];
  }

  const { curve, metric, images } = score;
  element("score").textContent = curve.length ? `${metric} ${curve.at(-1).toFixed(2)}` : "–";
  element("score-note").textContent = curve.length
    ? `Before your corrections, on the last ${images === 1 ? "image" : `${images} images`}. Stop when it levels off.`
    : "Each image that you accept tests the model from before you labelled it.";
  element("curve").toggleAttribute("hidden", curve.length < 2);
  const points = curve.map((value, n) => `${(100 * n) / Math.max(curve.length - 1, 1)},${30 * (1 - value)}`);
  element("curve").firstChild.setAttribute("points", points.join(" "));

  const running = full?.status === null;
  element("train").firstChild.textContent = running ? "Stop training " : "Train the full model ";
  element("training").hidden = !running;
  element("report").hidden = full?.status !== 0;
  const lines = [...(full?.lines.slice(running ? -2 : -8) ?? []), ...(full?.status ? ["No model was trained. Your labels are saved."] : [])];
  Object.assign(element("log"), { hidden: !lines.length, textContent: lines.join("\n") });
}

// The chosen channels carry over to the next image, if it has the same ones.
export function renderChannels(names, changed) {
  const box = element("channels");
  if (box.dataset.names === JSON.stringify(names)) return;
  box.dataset.names = JSON.stringify(names);
  box.hidden = names.length < 2;
  box.replaceChildren(...names.map((name, value) =>
    make("label", {}, make("input", { type: "checkbox", checked: true, value, onchange: changed }), name)));
}
