// Holds the server's latest snapshot, the pending operations, and the proposals on screen.
// A reply only ever replaces an older snapshot, so replies may come late and in any order.

import { Outbox, call } from "./api.js";
import { applied, classOf, isBlank, reclassed, withProposal } from "./documents.js";

const KEPT_DOCUMENTS = 500;

export class Store {
  documents = new Map();
  proposals = new Map(); // by image; each stays until the user asks for a newer one
  shown = []; // the images on screen
  #fetching = new Set();

  constructor(about, state, settled, changed) {
    Object.assign(this, { settled, changed });
    this.take(state);
    const deliver = (operation) => call("operate", { operation, shown: this.shown, listing: this.state.listing });
    this.outbox = new Outbox(`${about.task} ${about.key}`, deliver, (...outcome) => this.#settle(...outcome), changed);
  }

  take(state) {
    const old = this.state;
    if (old && (state.revision - old.revision || state.time - old.time) < 0) return;
    if (state.names) [this.names, this.places] = [state.names, new Map(state.names.map((name, place) => [name, place]))];
    if (state.names || state.listing === old.listing) this.state = state;
  }

  async ask(name, body = {}) {
    this.take(await call(name, { ...body, listing: this.state.listing }));
  }

  // Fetches the documents on screen that are missing or older than the state.
  async refresh(names = this.shown.filter((name) => !(this.documents.get(name)?.revision >= this.state.revision))) {
    const images = names.filter((name) => !this.#fetching.has(name));
    if (!images.length) return;
    images.forEach((name) => this.#fetching.add(name));
    const found = await call("documents", { images }).finally(() => images.forEach((name) => this.#fetching.delete(name)));
    images.forEach((name, place) => this.#keep(name, found[place]));
    this.changed();
  }

  get classes() {
    return this.outbox.pending.reduce(reclassed, this.state.classes);
  }

  get nextClass() {
    const added = this.outbox.pending.filter(({ kind }) => kind === "add").map((one) => one.class);
    return Math.max(this.state.last_class, ...added) + 1;
  }

  // "n" for no labels, "s" for started, "d" for done, and "r" for replaced on disk.
  stateOf(name) {
    const known = this.state.states[this.places.get(name)];
    const document = this.outbox.pending.some(({ images }) => images?.includes(name)) && this.#edited(name);
    return document ? (document.done ? "d" : "s") : known;
  }

  // Returns the snapshot with the pending operations and the `gesture` applied.
  document(name, gesture) {
    let document = this.#edited(name);
    if (!document) return undefined;
    const proposal = this.proposal(name);
    if (proposal) document = withProposal(document, proposal);
    if (gesture) document = applied(document, gesture, 0);
    const { classes } = this;
    const items = document.items.map((one) => ({ ...one, class: classOf(classes, one.class)?.id }));
    return { ...document, items: items.filter((one) => one.class) };
  }

  // Returns the proposal to show in an image that has no labels yet.
  proposal(name) {
    const [document, proposal] = [this.#edited(name), this.proposals.get(name)];
    return document && isBlank(document) && proposal?.picture === document.picture ? proposal : undefined;
  }

  needsProposal(name) {
    const document = this.#edited(name);
    return Boolean(document) && isBlank(document) && !this.proposal(name);
  }

  // An operation on one image names the proposal that was on screen.
  operate(body, images) {
    if (!images) return this.outbox.send(body);
    const documents = images.map((name) => this.document(name));
    const pinned = documents[0].proposal && { id: documents[0].proposal, items: [] };
    const proposal = body.kind === "label" ? undefined : (this.proposal(images[0]) ?? pinned);
    return this.outbox.send({ pictures: documents.map(({ picture }) => picture), ...body, images, proposal });
  }

  #edited(name) {
    const own = this.outbox.pending.filter(({ images }) => images?.includes(name));
    const document = this.documents.get(name);
    return document && own.reduce((now, operation) => applied(now, operation, operation.images.indexOf(name)), document);
  }

  #keep(name, document) {
    if (document.revision < this.documents.get(name)?.revision) return;
    this.documents.delete(name);
    this.documents.set(name, document);
    if (this.documents.size > KEPT_DOCUMENTS) this.documents.delete(this.documents.keys().next().value);
  }

  #settle(operation, { answer, refusal }) {
    if (answer) {
      this.take(answer.state);
      for (const [name, document] of Object.entries(answer.documents)) this.#keep(name, document);
    }
    for (const name of refusal ? (operation.images ?? []) : []) this.proposals.delete(name);
    this.settled(operation, answer, refusal);
  }
}
