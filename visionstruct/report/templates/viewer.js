// Enlarges a card, steps through its list, and zooms all its views together.

const viewer = element("viewer");
const enlarged = element("enlarged");
const MOST_MAGNIFIED = 8; // times the image's own size
let viewed = [];
let place = 0;
let zoom = 1;
let dragged = 0; // pixels since the pointer was pressed

function enlarge(index) {
  place = Math.max(0, Math.min(index, viewed.length - 1));
  const copy = viewed[place].cloneNode(true);
  const button = copy.querySelector(".views");
  const views = Object.assign(document.createElement("div"), { className: "views" });
  views.style.cssText = button.style.cssText;
  views.dataset.count = button.children.length;
  views.append(...button.children);
  button.replaceWith(views);
  enlarged.replaceChildren(...copy.children);
  element("place").value = `${place + 1} of ${viewed.length}`;
  if (!viewer.open) {
    history.pushState("viewer", "");
    viewer.showModal();
  }
  viewer.querySelector("[autofocus]").focus(); // a replaced picture would take the keys with it
  zoomTo(1);
  watchCaptions(enlarged);
}

// The zoom at which a pixel of the image is one of the screen.
function fullSize() {
  return viewed[place].dataset.width / enlarged.querySelector(".frame").offsetWidth;
}

// `x` and `y` are the shares of the picture to bring to the middle; by default, what is there now.
function zoomTo(wanted, x, y) {
  const frames = [...enlarged.querySelectorAll(".frame")];
  const [first] = frames;
  x ??= (first.scrollLeft + first.clientWidth / 2) / first.scrollWidth;
  y ??= (first.scrollTop + first.clientHeight / 2) / first.scrollHeight;
  zoom = Math.max(1, Math.min(wanted, MOST_MAGNIFIED * fullSize()));
  enlarged.style.setProperty("--zoom", zoom);
  enlarged.classList.toggle("zoomed", zoom > 1);
  for (const frame of frames) {
    frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
  }
  const percent = Math.round((100 * zoom) / fullSize());
  element("scale").value = `${percent}% of full size. Click a picture to zoom ${zoom > 1 ? "out" : "in"}.`;
}

// Doubles or halves, but never skips the full size.
function stepZoom(factor) {
  const full = fullSize();
  const skips = (zoom - full) * (zoom * factor - full) < -1e-6;
  zoomTo(skips ? full : zoom * factor);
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

enlarged.addEventListener("click", ({ target, clientX, clientY }) => {
  const picture = target.closest(".picture")?.getBoundingClientRect();
  if (!picture || dragged > 4) return;
  const spot = [(clientX - picture.left) / picture.width, (clientY - picture.top) / picture.height];
  zoomTo(zoom > 1 ? 1 : Math.max(fullSize(), 2), ...spot);
});
const pan = (across, down) => enlarged.querySelector(".frame").scrollBy(across, down);
enlarged.addEventListener("pointerdown", () => (dragged = 0));
enlarged.addEventListener("dragstart", (event) => event.preventDefault());
enlarged.addEventListener("pointermove", ({ buttons, pointerType, movementX, movementY }) => {
  if (!buttons || pointerType === "touch") return;
  dragged += Math.hypot(movementX, movementY);
  pan(-movementX, -movementY);
});
enlarged.addEventListener(
  "scroll",
  ({ target }) => {
    for (const frame of enlarged.querySelectorAll(".frame")) {
      if (frame !== target) frame.scrollTo(target.scrollLeft, target.scrollTop);
    }
  },
  { capture: true },
);
const actions = {
  previous: () => enlarge(place - 1),
  next: () => enlarge(place + 1),
  captions: () => enlarged.classList.toggle("bare"),
  "zoom-in": () => stepZoom(2),
  "zoom-out": () => stepZoom(0.5),
};
for (const [id, action] of Object.entries(actions)) element(id).addEventListener("click", action);
viewer.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] }[event.key];
  if (step) event.preventDefault();
  if (step && zoom > 1) pan(...step);
  else actions[{ ArrowLeft: "previous", ArrowRight: "next", "+": "zoom-in", "-": "zoom-out", c: "captions" }[event.key]]?.();
});
addEventListener("popstate", () => viewer.close());
viewer.addEventListener("close", () => {
  if (history.state === "viewer") history.back();
  viewed[place].querySelector("button").focus();
});
