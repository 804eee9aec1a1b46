// A page of cards, each an image or one box. A page holds only as many as fit in view.

import { RETRY_MS } from "./api.js";
import { classOf, withStatus } from "./documents.js";
import { Seen } from "./seen.js";
import { html } from "./vendor/preact.js";

const CARD = [150, 160]; // the smallest width and height
const KEPT_PAGES = 200;

export class Cards {
  cards = [];
  selected = new Set(); // indices of cards
  large = false; // whether the focused card fills the page
  #seen = new Seen();
  #pages = []; // earlier pages, to which Undo returns

  constructor(page) {
    Object.assign(this, { page, store: page.store, focus: 0, anchor: 0, columns: 1, rows: 1 });
  }

  get size() {
    return this.columns * this.rows;
  }

  get images() {
    return [...new Set(this.cards.map(({ image }) => image))];
  }

  get selection() {
    return this.cards.filter((card, place) => this.selected.has(place) && this.#editable(card));
  }

  // Shows as many of these as fit.
  show(cards) {
    const { clientWidth, clientHeight } = document.getElementById("work");
    [this.columns, this.rows] = [clientWidth, clientHeight].map((length, n) => Math.max(Math.floor(length / CARD[n]), 1));
    Object.assign(this, { cards: cards.slice(0, this.size), large: false });
    this.#pages = [...this.#pages.slice(-KEPT_PAGES), this.cards];
    this.#seen.clear();
    this.select(0);
  }

  // Shows the page on which these images were last seen.
  reveal(images) {
    const holds = (cards) => images.every((name) => cards.some(({ image }) => image === name));
    if (!holds(this.cards)) this.show(this.#pages.findLast(holds) ?? images.map((image) => ({ image })));
  }

  select(place, { shiftKey, ctrlKey, metaKey } = {}) {
    if (!this.cards[place]) return;
    this.focus = place;
    if (!shiftKey) this.anchor = place;
    const range = [...this.cards.keys()].filter((n) => Math.min(place, this.anchor) <= n && n <= Math.max(place, this.anchor));
    if (this.large) this.selected = new Set([place]);
    else if (!ctrlKey && !metaKey) this.selected = new Set(range);
    else if (!this.selected.delete(place)) this.selected.add(place);
  }

  selectAll() {
    if (!this.large) this.selected = new Set(this.cards.keys());
  }

  enlarge() {
    this.large = Boolean(this.cards[this.focus]);
    this.select(this.focus);
  }

  escape() {
    if (!this.large) this.selected = new Set();
    this.large = false;
  }

  // After each rendering, records which proposals are on screen beside their pictures.
  markSeen() {
    this.cards.forEach(({ image }, place) => {
      const loaded = document.querySelector(`#grid figure:nth-child(${place + 1}) img`)?.naturalWidth;
      const proposal = this.store.proposal(image);
      if (proposal && loaded && (!this.large || place === this.focus)) this.#seen.mark(`${proposal.model} ${image}`);
    });
  }

  // Returns the proposals of a selection of several, or of the large card, or else of all.
  get confirmable() {
    const cards = this.large || this.selected.size > 1 ? this.selection : this.cards;
    return cards.filter(({ image }) => this.store.proposal(image) && (this.page.tags || this.#items({ image }).length));
  }

  // Returns whether the page is finished.
  confirm() {
    const seen = this.confirmable.filter((card) => this.#isSeen(card));
    this.#label(seen, (card) => this.#items(card).map((one) => one.class));
    if (this.large && seen.length) this.select(this.focus + 1);
    return this.cards.every((card) => this.store.document(card.image) && (!this.#editable(card) || this.store.document(card.image).done));
  }

  // With tags, a key takes its tag away only from cards that the user has given it.
  pick(id) {
    const cards = this.selection;
    const classes = (card) => (this.store.document(card.image).done || this.#isSeen(card) ? this.#items(card).map((one) => one.class) : []);
    const off = cards.every((card) => this.store.document(card.image).done && classes(card).includes(id));
    const toggled = (card) => [...classes(card).filter((other) => other !== id), ...(off ? [] : [id])];
    if (cards[0]?.item) for (const card of cards) this.#onBox(card, (box) => ({ kind: "put", items: [{ ...box, class: id, status: "kept" }] }));
    else this.#label(cards, this.page.tags ? toggled : () => [id]);
    if (!this.page.tags && cards.length === 1) this.select(this.focus + 1);
  }

  remove() {
    if (this.selection[0]?.item) for (const card of this.selection) this.#onBox(card, ({ id }) => ({ kind: "remove", ids: [id] }));
    else this.#label(this.selection, () => null);
  }

  empty() {
    if (this.page.tags) this.#label(this.selection, () => []);
  }

  get guidance() {
    const count = this.confirmable.length;
    if (!this.cards.length) return "No image fits the search and the filter.";
    if (!this.store.classes.length) return "Add your classes on the right: type each name, and press Enter.";
    if (count) return `Give the wrong ones their class. Enter confirms ${count === 1 ? "one proposal" : `${count} proposals`}.`;
    if (this.images.every((name) => this.store.stateOf(name) === "d")) return "These are done. Press Enter for the next images.";
    return `Select images, and press their class's key. ${this.store.state.hint ?? ""}`;
  }

  caption(card) {
    const { classes } = this.store;
    const { done, fault, replaced } = this.store.document(card.image) ?? {};
    const items = this.#items(card);
    const found = [...new Set(items.map((one) => classOf(classes, one.class)))];
    const text = found.map(({ name }) => name).join(", ");
    const style = { "--colour": found[0]?.colour ?? "#98a3b3" };
    if (fault || replaced) return html`<figcaption title=${fault}>${fault ? "cannot be read" : "replaced on disk"}</figcaption>`;
    if (card.item && !items.length) return html`<figcaption>${done === undefined ? "" : "deleted"}</figcaption>`;
    if (card.item || (done && !this.page.stage.paints)) return html`<figcaption class="labelled" style=${style}>${text || "no tags"}</figcaption>`;
    if (this.store.proposal(card.image)) return html`<figcaption class="proposed" style=${style}>${text || "no tags"}?</figcaption>`;
    return html`<figcaption class="name">${card.image}</figcaption>`;
  }

  view() {
    const { page } = this;
    const style = { gridTemplate: `repeat(${this.rows}, minmax(0, 1fr)) / repeat(${this.columns}, minmax(0, 1fr))` };
    return html`<div id="grid" style=${style}>${this.cards.map((card, place) => html`
      <figure key=${`${card.image} ${card.item}`} title=${card.image} aria-selected=${this.selected.has(place)}
        onClick=${(event) => page.act(() => this.select(place, event))} onDblClick=${() => page.act(() => page.enlarge())}>
        ${this.#thumbnail(card)}${card.doubt > 0 && html`<mark title="The model disagrees">doubted</mark>`}${this.caption(card)}
      </figure>`)}</div>`;
  }

  #thumbnail(card) {
    const { picture = card.picture, fault } = this.store.document(card.image) ?? {};
    const box = card.item && (this.#items(card)[0] ?? card).box;
    const query = box ? `box=${box.map((edge, n) => edge + (n < 2 ? -1 : 1) * (card.reach ?? 0))}` : this.page.stage.paints ? `mask=${this.store.state.revision}` : "";
    // A restarted server knows a picture only once its document has been asked for.
    const retry = ({ target }) => setTimeout(() => target.isConnected && target.hasAttribute("src") && target.setAttribute("src", target.getAttribute("src")), RETRY_MS);
    return html`<img src=${picture && !fault ? `/thumbnail/${picture}?${query}` : undefined} alt="" draggable=${false} onLoad=${this.page.render} onError=${retry} />`;
  }

  #items({ image, item }) {
    return withStatus(this.store.document(image)?.items ?? [], "kept", "proposed").filter(({ id }) => !item || id === item);
  }

  #editable({ image }) {
    const document = this.store.document(image);
    return document && !document.fault && !document.replaced && !this.page.stage.paints;
  }

  #isSeen({ image }) {
    return this.#seen.has(`${this.store.proposal(image)?.model} ${image}`);
  }

  #label(cards, classesOf) {
    if (cards.length) this.store.operate({ kind: "label", classes: cards.map(classesOf) }, cards.map(({ image }) => image));
  }

  #onBox(card, bodyOf) {
    const box = this.store.document(card.image).items.find(({ id }) => id === card.item);
    if (box) this.store.operate(bodyOf(box), [card.image]);
  }
}
