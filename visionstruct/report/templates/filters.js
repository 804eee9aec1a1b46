// Orders and filters the gallery. Its state lives in the address, so links and Back both work.

const PAGE = 600;
const FIELDS = ["order", "class", "outcome", "other", "search"];
const drawnCards = [...element("cards").children].values();
const images = JSON.parse(element("cards").dataset.index).map((image) => ({
  ...image,
  byClass: new Map(image.byClass),
  path: plainPath(image.name),
  card: image.drawn ? drawnCards.next().value : null,
}));
const names = new Intl.Collator(undefined, { numeric: true });
let limit = PAGE;

function plainPath(text) {
  return text.normalize("NFC").toLowerCase().replaceAll("\\", "/");
}

// Finds the images with that exact name; else those that a pasted path ends in, or that hold each word.
function searched(text) {
  const query = plainPath(text).trim().replace(/^["'](.*)["']$/, "$1");
  const words = query.split(/\s+/);
  const named = images.filter(({ path }) => `/${query}`.endsWith(`/${path}`));
  return named.length ? named : images.filter(({ path }) => words.every((word) => path.includes(word)));
}

function ordered(chosen, order, label) {
  if (order === "name") return chosen.sort((a, b) => names.compare(a.name, b.name));
  const rank = (image) => image.byClass.get(label)?.[0] ?? 0;
  chosen.sort((a, b) => rank(a) - rank(b));
  return order === "last" ? chosen.reverse() : chosen;
}

function cardOf(image, label) {
  if (!image.card) {
    image.card = element("plain-card").content.firstElementChild.cloneNode(true);
    image.card.querySelector(".name").textContent = image.name;
  }
  const [, verdict, detail, wrong] = image.byClass.get(label) ?? image.says;
  const marked = { true: " wrong", false: " right", null: "" }[wrong];
  Object.assign(image.card.querySelector(".verdict"), { textContent: verdict, className: `verdict${marked}` });
  image.card.querySelector(".detail span").textContent = detail ?? image.says[2];
  image.card.querySelectorAll(".view[data-class]").forEach((view, place) => {
    view.hidden = label ? view.dataset.class !== label : place > 0;
  });
  for (const box of image.card.querySelectorAll(".box")) {
    box.hidden = Boolean(label) && box.dataset.class !== label;
  }
  return image.card;
}

function refresh() {
  const [order, label, outcome, other, search] = FIELDS.map((id) => element(id).value);
  const wanted = [label, outcome, other];
  // One tag must meet every filter: "cat" and "miss" ask for a missed cat.
  const meets = (tag) => wanted.every((value, k) => !value || value === tag[k]);
  const filtering = wanted.some(Boolean);
  const chosen = searched(search).filter((image) =>
    filtering ? image.tags.some(meets) : image.drawn || search.trim(),
  );
  const cards = ordered(chosen, order, label).slice(0, limit).map((image) => cardOf(image, label));
  element("cards").replaceChildren(...cards);
  element("count").value = `${chosen.length} of ${images.length} shown`;
  element("more").hidden = chosen.length <= limit;
  watchCaptions(element("cards"));
}

function followAddress() {
  const [anchor, query] = location.hash.split("?");
  if (query !== undefined || !anchor) {
    const given = new URLSearchParams(query);
    for (const id of FIELDS) element(id).value = given.get(id) ?? "";
  }
  limit = PAGE;
  refresh();
  return query !== undefined;
}

element("controls").addEventListener("submit", (event) => event.preventDefault());
element("controls").addEventListener("input", () => {
  const state = FIELDS.map((id) => [id, element(id).value]).filter(([, value]) => value);
  history.replaceState(null, "", `#gallery?${new URLSearchParams(state)}`);
  const scrolledPast = element("gallery").getBoundingClientRect().top < 0;
  followAddress();
  if (scrolledPast) element("gallery").scrollIntoView();
});
element("more").addEventListener("click", () => {
  limit += PAGE;
  refresh();
});
document.addEventListener("click", ({ target }) => {
  // The address may hold this very filter already, and then it does not change.
  if (target.closest("a[href^='#gallery?']")) element("gallery").scrollIntoView();
});
addEventListener("hashchange", followAddress);
addEventListener("pageshow", followAddress);
if (followAddress()) element("gallery").scrollIntoView();
