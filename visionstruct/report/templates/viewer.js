// Enlarges a card, steps through its list, and zooms all its views together.

const viewer = element("viewer");
const enlarged = element("enlarged");
const MOST_MAGNIFIED = 16; // times the image's own size
const GAP = 6; // pixels between two views
const camera = new PanZoom(render, MOST_MAGNIFIED);
let viewed = [];
let place = 0;
let dragged = 0; // pixels since the pointer was pressed
let anchor = []; // the last place that was clicked, in its frame

function enlarge(index) {
  place = Math.max(0, Math.min(index, viewed.length - 1));
  const copy = viewed[place].cloneNode(true);
  const button = copy.querySelector(".views");
  const views = Object.assign(document.createElement("div"), { className: "views" });
  views.append(...button.querySelectorAll(".view:not([hidden])"));
  button.replaceWith(views);
  enlarged.replaceChildren(...copy.children);
  element("place").value = `${place + 1} of ${viewed.length}`;
  if (!viewer.open) {
    history.pushState("viewer", "");
    viewer.showModal();
  }
  viewer.querySelector("[autofocus]").focus(); // a replaced picture would take the keys with it
  arrange();
  showOriginals(viewed[place].dataset.original);
  watchCaptions(enlarged);
}

// The views share the window in as many columns as make them largest.
function arrange() {
  const views = enlarged.querySelector(".views");
  const size = viewed[place].dataset.size.split(",").map(Number);
  const count = views.children.length;
  const title = views.querySelector(".title")?.offsetHeight ?? 0;
  const fitted = (across) =>
    Math.min((views.clientWidth / across - GAP) / size[0], (views.clientHeight / Math.ceil(count / across) - title) / size[1]);
  const choices = Array.from({ length: count }, (_, k) => k + 1);
  views.style.setProperty("--across", choices.reduce((a, b) => (fitted(b) > fitted(a) ? b : a)));
  const frame = views.querySelector(".frame");
  anchor = [];
  camera.fit(size, [frame.clientWidth, frame.clientHeight], true);
}

// If the folder of full pictures is missing, the page's reduced copies are used, and `render` says so.
function showOriginals(number) {
  for (const shown of number ? enlarged.querySelectorAll("img") : []) {
    const ending = shown.dataset.layer ? `-${shown.dataset.layer}.png` : ".jpg";
    const original = Object.assign(new Image(), { src: `${viewer.dataset.pictures}/${number}${ending}` });
    original.decode().then(() => (shown.src = original.src), () => {});
  }
}

function render() {
  const { x, y, scale, size, zoomed } = camera;
  const [left, top, width, height] = [x, y, scale * size[0], scale * size[1]].map((length) => `${length}px`);
  for (const picture of enlarged.querySelectorAll(".picture")) Object.assign(picture.style, { left, top, width, height });
  enlarged.classList.toggle("zoomed", zoomed);
  enlarged.classList.toggle("magnified", scale > 1.5);
  const held = enlarged.querySelector(".photo").naturalWidth || size[0];
  const reduced = held < size[0] ? `, from a copy at ${Math.round((100 * held) / size[0])}%` : "";
  element("scale").value = `${Math.round(100 * scale)}% of full size${reduced}. Click to zoom ${zoomed ? "out" : "in"}.`;
}

// Doubles or halves, but never skips the full size.
function stepZoom(factor) {
  const skips = (camera.scale - 1) * (camera.scale * factor - 1) < -1e-6;
  camera.zoom(skips ? 1 / camera.scale : factor, ...anchor);
}

function inFrame({ target, clientX, clientY }) {
  const frame = target.closest(".frame")?.getBoundingClientRect();
  return frame && [clientX - frame.left, clientY - frame.top];
}

for (const card of document.querySelectorAll(".card")) {
  const [first, ...others] = card.querySelectorAll(".photo");
  for (const photo of others) photo.src = first.src;
  card.querySelector("button")?.addEventListener("click", () => {
    viewed = [...card.parentElement.querySelectorAll(".card:has(.views)")];
    enlarge(viewed.indexOf(card));
  });
}
watchCaptions(document);

enlarged.addEventListener("click", (event) => {
  if (!inFrame(event) || dragged > 4) return;
  anchor = inFrame(event);
  camera.zoom(camera.zoomed ? 0 : Math.max(1 / camera.scale, 2), ...anchor);
});
enlarged.addEventListener("wheel", (event) => inFrame(event) && camera.wheel(event, ...inFrame(event)), { passive: false });
enlarged.addEventListener("pointerdown", () => (dragged = 0));
enlarged.addEventListener("dragstart", (event) => event.preventDefault());
enlarged.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
  if (!buttons) return;
  dragged += Math.hypot(movementX, movementY);
  camera.pan(movementX, movementY);
});
enlarged.addEventListener("load", render, { capture: true });
addEventListener("resize", () => viewer.open && arrange());
const actions = {
  previous: () => enlarge(place - 1),
  next: () => enlarge(place + 1),
  captions: () => enlarged.classList.toggle("bare"),
  "zoom-in": () => stepZoom(2),
  "zoom-out": () => stepZoom(0.5),
};
for (const [id, action] of Object.entries(actions)) element(id).addEventListener("click", action);
viewer.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
  if (step) event.preventDefault();
  if (step && camera.zoomed) camera.pan(...step);
  else actions[{ ArrowLeft: "previous", ArrowRight: "next", "+": "zoom-in", "-": "zoom-out", c: "captions" }[event.key]]?.();
});
addEventListener("popstate", () => viewer.close());
viewer.addEventListener("close", () => {
  if (history.state === "viewer") history.back();
  viewed[place].querySelector("button").focus();
});
