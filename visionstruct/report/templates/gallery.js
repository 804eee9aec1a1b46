"use strict";
const element = (id) => document.getElementById(id);
const viewer = element("viewer");
const cards = [...element("cards").children];
const names = new Intl.Collator(undefined, { numeric: true });
const orders = {
  first: cards,
  last: [...cards].reverse(),
  name: [...cards].sort((a, b) => names.compare(a.dataset.name, b.dataset.name)),
};
let shown = cards;
let place = 0;

function passesFilters(card) {
  const wanted = [element("class").value, element("outcome").value];
  const tags = [["", ""], ...JSON.parse(card.dataset.tags)];
  // One tag must meet both filters: "cat" and "miss" ask for a missed cat.
  return (
    tags.some((tag) => wanted.every((value, k) => !value || value === tag[k])) &&
    card.dataset.name.toLowerCase().includes(element("search").value.toLowerCase())
  );
}

function refresh() {
  shown = orders[element("order").value].filter(passesFilters);
  element("cards").replaceChildren(...shown);
  element("count").value = `${shown.length} of ${cards.length} shown`;
}

function enlarge(index) {
  place = Math.max(0, Math.min(index, shown.length - 1));
  const copy = shown[place].cloneNode(true);
  copy.querySelector("button").inert = true;
  element("enlarged").replaceChildren(...copy.children);
  element("place").value = `${place + 1} of ${shown.length}`;
  if (!viewer.open) viewer.showModal();
}

for (const card of cards) {
  const [first, ...others] = card.querySelectorAll(".photo");
  for (const photo of others) photo.src = first.src;
  card.querySelector("button").addEventListener("click", () => enlarge(shown.indexOf(card)));
}
element("controls").addEventListener("input", refresh);
element("previous").addEventListener("click", () => enlarge(place - 1));
element("next").addEventListener("click", () => enlarge(place + 1));
viewer.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) enlarge(place + step);
});
viewer.addEventListener("click", (event) => {
  if (event.target === viewer) viewer.close(); // a click on the backdrop
});
viewer.addEventListener("close", () => shown[place].querySelector("button").focus());
refresh();
