// A grid of images, in which a key labels the selection and Enter confirms its proposals.

import { call, element, make } from "./api.js";

const CARDS = 36;
const PROPOSED_AT_ONCE = 6;

export class Grid {
  cards = [];
  anchor = 0;

  constructor(page) {
    this.page = page;
    const across = () => getComputedStyle(element("grid")).gridTemplateColumns.split(" ").length;
    const move = (by) => (event) => this.#select(this.focus + by(), event);
    this.keys = [
      ["ArrowLeft", "Select the image to the left; with Shift, too", move(() => -1)],
      ["ArrowRight", "To the right", move(() => 1)],
      ["ArrowUp", "Above", move(() => -across())],
      ["ArrowDown", "Below", move(across)],
      ["a", "Select all", () => this.cards.forEach((card) => (card.selected = true))],
      ["Escape", "Select nothing, or leave the large view", () => this.#escape()],
      ["v", "View the selected image large", () => this.#enlarge()],
      ["Delete Backspace", "Take the label away", () => this.#label(this.#selection, () => null)],
      ["x", "No tags", () => this.page.state.tags && this.#label(this.#selection, () => [])],
    ];
    element("accept").firstChild.textContent = "Confirm";
    element("canvas").hidden = true;
  }

  async list(images) {
    this.cards = images.slice(0, CARDS).map((image, place) => {
      const picture = make("img", { src: `/thumbnail/${image}`, alt: "", draggable: false });
      const figure = make("figure", { title: this.page.names[image] }, picture, make("figcaption"));
      figure.addEventListener("click", (event) => this.#select(place, event));
      figure.addEventListener("dblclick", () => this.#enlarge());
      return { image, figure };
    });
    element("grid").replaceChildren(...this.cards.map(({ figure }) => figure));
    this.#escape();
    this.#select(0, {});
    await this.reload();
  }

  async reload() {
    const { cards } = this;
    const found = await call("labels", { images: cards.map(({ image }) => image) });
    cards.forEach((card, place) => Object.assign(card, found[place]));
    this.render();
    await this.askModel();
  }

  // A proposal that is showing stays, so that Enter confirms what the user has looked at.
  async askModel() {
    const { cards } = this;
    const wanted = cards.filter(({ labels, fault, proposed }) => labels === null && !fault && !proposed);
    while (wanted.length && cards === this.cards && this.page.state.models) {
      const some = wanted.splice(0, PROPOSED_AT_ONCE);
      const found = await call("proposals", { images: some.map(({ image }) => image) });
      some.forEach((card, place) => (card.proposed ??= found[place]?.labels));
      this.page.render();
    }
  }

  render() {
    for (const { figure, selected, labels, proposed, fault } of this.cards) {
      const names = (labels ?? proposed)?.map((name) => this.#classOf(name));
      const text = names && (names.map((one) => one?.name).join(", ") || "no tags");
      const caption = figure.lastChild;
      figure.ariaSelected = Boolean(selected);
      caption.className = labels ? "labelled" : proposed ? "proposed" : "";
      caption.textContent = fault ? "cannot be read" : labels ? text : text ? `${text}?` : figure.title;
      caption.title = fault ?? "";
      caption.style.setProperty("--colour", names?.[0]?.colour ?? "#98a3b3");
    }
  }

  get canAccept() {
    return this.#confirmable.length > 0;
  }

  get hint() {
    if (!this.page.state.classes.length) return "Add your classes on the right.";
    const count = this.#confirmable.length;
    if (count) return `Give the wrong ones their class. Enter confirms ${count === 1 ? "one proposal" : `${count} proposals`}.`;
    return `Select images, and press their class's key. ${this.page.state.hint ?? ""}`;
  }

  pick(place) {
    const [{ name }, cards] = [this.page.state.classes[place], this.#selection];
    const now = ({ labels, proposed }) => labels ?? proposed ?? [];
    const off = cards.every((card) => now(card).includes(name));
    const toggled = (card) => [...now(card).filter((other) => other !== name), ...(off ? [] : [name])];
    if (!this.page.state.tags && cards.length === 1) this.#select(this.focus + 1, {});
    return this.#label(cards, this.page.state.tags ? toggled : () => [name]);
  }

  accept() {
    return this.#label(this.#confirmable, ({ proposed }) => proposed);
  }

  get #selection() {
    return this.cards.filter(({ selected, fault }) => selected && !fault);
  }

  // Those of a selection of several, or else all.
  get #confirmable() {
    const cards = this.#selection.length > 1 ? this.#selection : this.cards;
    return cards.filter(({ labels, proposed }) => !labels && proposed);
  }

  #classOf(label) {
    return this.page.state.classes.find(({ name, was }) => name === label || was.includes(label));
  }

  async #label(cards, labelsOf) {
    if (!cards.length) return;
    const labels = cards.map((card) => (card.labels = labelsOf(card)?.map((name) => this.#classOf(name).name) ?? null));
    const found = await this.page.edit({ labels }, cards.map(({ image }) => image));
    if (!this.page.outbox.waiting) cards.forEach((card, place) => Object.assign(card, found[place]));
  }

  #select(place, { shiftKey, ctrlKey, metaKey }) {
    if (!this.cards[place]) return;
    this.focus = place;
    if (!shiftKey) this.anchor = place;
    const [first, last] = [Math.min(place, this.anchor), Math.max(place, this.anchor)];
    if (ctrlKey || metaKey) this.cards[place].selected = !this.cards[place].selected;
    else this.cards.forEach((card, n) => (card.selected = first <= n && n <= last));
    this.cards[place].figure.scrollIntoView({ block: "nearest" });
    if (!element("canvas").hidden) this.#enlarge();
    this.page.render();
  }

  #enlarge() {
    const card = this.cards[this.focus];
    if (!card?.size) return;
    element("canvas").hidden = false;
    this.page.display(card.image, card, []);
  }

  #escape() {
    if (element("canvas").hidden) for (const card of this.cards) card.selected = false;
    element("canvas").hidden = true;
  }
}
