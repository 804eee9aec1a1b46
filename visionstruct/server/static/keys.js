// The keyboard shortcuts. Each has its keys, a description and an action; the first match wins.

import { TOOLS } from "./tools.js";

export const CLASS_KEYS = "1234567890";

export function keysOf(page) {
  const { stage, cards } = page;
  const { viewport } = stage;
  const move = (by) => (event) => cards.select(cards.focus + by, event);
  const resize = (way) => () => (stage.radius = Math.min(Math.max(stage.radius + way * Math.ceil(stage.radius / 5), 1), 80));
  const ofCards = [
    ["ArrowLeft", "Select the card to the left; with Shift, too", move(-1)],
    ["ArrowRight", "To the right", move(1)],
    ["ArrowUp", "Above", move(-cards.columns)],
    ["ArrowDown", "Below", move(cards.columns)],
    ["a", "Select all", () => cards.selectAll()],
    ["Escape", "Select nothing, or leave the large view", () => cards.escape()],
    ["v", "View the selected card large", () => page.enlarge()],
    ["Delete Backspace", "Take the label away", () => cards.remove()],
    ...(page.tags ? [["x", "No tags", () => page.empty()]] : []),
  ];
  const ofBoxes = [
    ["Delete Backspace", `Delete the selected ${stage.tool}`, () => stage.remove()],
    ["Tab", `Select the next ${stage.tool}`, () => stage.selectNext()],
    ["Escape", "Select nothing", () => (stage.selected = null)],
    ["x", "No objects in this image", () => page.empty()],
  ];
  const ofBrushes = [
    ["[", "Smaller brush", resize(-1)],
    ["]", "Larger brush", resize(1)],
  ];
  const ofStage = [
    ...stage.tools.map((tool) => [TOOLS[tool].key, TOOLS[tool].title, () => (stage.tool = tool)]),
    ...(stage.paints ? ofBrushes : ofBoxes),
    ["h", "Hide or show the labels", () => (stage.hidden = !stage.hidden)],
    ["r", "Reopen an accepted image", () => stage.reopen()],
  ];
  const ofLabelling = [
    ["1 … 0", "Choose a class, or give it to the selection"],
    ...(page.showsCards ? ofCards : ofStage),
    ["Enter", page.view === "review" ? "Open the selected card" : "Accept what you see, and go on", () => page.accept()],
    ["u", "Use the newer proposals", () => page.renew()],
    ["n", "What the model most needs next", () => page.next()],
    [", PageUp ArrowLeft", "Back", () => page.turn(-1)],
    [". PageDown ArrowRight", "On", () => page.turn(1)],
    ["+ =", "Zoom in, as the wheel does", () => viewport.size && viewport.zoom(1.5)],
    ["-", "Zoom out", () => viewport.size && viewport.zoom(1 / 1.5)],
    ["f", "Fit the image", () => viewport.fit()],
    ["Space+drag", "Pan, as the right button does"],
    ["c", "Add a class", () => document.getElementById("new-class").focus()],
  ];
  return [
    ...(page.view === "results" ? [] : ofLabelling),
    ["Ctrl+z", "Undo", () => page.step("undo")],
    ["Ctrl+Shift+z Ctrl+y", "Redo", () => page.step("redo")],
    ["t", "Train the full model, or stop", () => Promise.all([page.show("results"), page.results.run("train")])],
    ["?", "These keys", () => (page.dialog = "keys")],
  ];
}

export function listenToKeys(page) {
  // A button that kept the focus would take the next Enter.
  addEventListener("click", ({ target, detail }) => detail && target.closest("button, [type=checkbox]")?.blur());
  addEventListener("change", ({ target }) => !page.dialog && target.matches("select, [type=range], [type=color]") && target.blur());
  addEventListener("keydown", (event) => {
    const { target, key, ctrlKey, metaKey, shiftKey, altKey } = event;
    const typing = target.matches("input:not([type=range], [type=checkbox]), select");
    if (typing && key === "Escape") target.blur();
    if (typing || altKey || page.dialog || page.stage.gesture || (target !== document.body && ["Enter", "Tab", " "].includes(key))) return;
    const name = (ctrlKey || metaKey ? `Ctrl+${shiftKey ? "Shift+" : ""}` : "") + (key.length > 1 ? key : key.toLowerCase());
    const action = CLASS_KEYS.includes(name) ? () => page.pick(CLASS_KEYS.indexOf(name)) : keysOf(page).find(([names]) => names.split(" ").includes(name))?.[2];
    if (!action) return;
    event.preventDefault();
    if (!(event.repeat && ["Enter", "x"].includes(name))) page.act(() => action(event));
  });
}
