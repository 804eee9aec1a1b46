// The page's state and actions: the three views, the classes, and moving between images.

import { call, pause } from "./api.js";
import { Cards } from "./cards.js";
import { Check } from "./check.js";
import { classOf } from "./documents.js";
import { Results } from "./results.js";
import { Stage } from "./stage.js";
import { Store } from "./store.js";

const POLL_MS = 250;
const MESSAGE_MS = 8000;
const PROPOSED_AT_ONCE = 6;
const STEPS = { put: "a box", remove: "deleting a box", empty: "“no objects”", accept: "accepting", reopen: "reopening", propose: "the newer proposal", stroke: "a stroke", label: "labelling", add: "a new class", rename: "renaming a class", recolour: "a colour", merge: "merging classes", drop: "removing a class", clear: "clearing labels" };

const folded = (name) => name.normalize("NFKC").toLowerCase().trim();

export class Page {
  view = "label"; // or "review", or "results"
  search = "";
  filter = "";
  dialog = null; // "keys", or the id of the class that is being edited
  review = null; // the reviewed class, its cards once loaded, and the first on screen
  #visited = new Set();
  #unreadable = new Set(); // pairs of a model and an image that it has refused
  #actions = 0; // the number of user actions so far

  // `paint` renders the page.
  constructor(about, state, paint) {
    Object.assign(this, about, { paint });
    this.store = new Store(about, state, (...outcome) => this.#settled(...outcome), this.render);
    Object.assign(this, { stage: new Stage(this), cards: new Cards(this), results: new Results(this), check: new Check(this) });
    this.chosenId = state.classes[this.stage.paints ? 1 : 0]?.id;
  }

  async start() {
    const asked = new URLSearchParams(location.hash.slice(1));
    await this.store.outbox.resend();
    this.relist();
    this.paint(this);
    const first = this.store.names.find((name) => name.toWellFormed() === asked.get("image"));
    this.open(first ?? this.listed.find((name) => this.store.stateOf(name) !== "d") ?? this.listed[0]);
    await this.act(() => this.show(["review", "results"].find((view) => view === asked.get("view")) ?? "label"));
    for (;;) {
      await pause(POLL_MS);
      await this.quietly(async () => {
        await this.store.ask("state");
        this.lost = null;
      });
    }
  }

  get state() {
    return this.store.state;
  }

  get chosen() {
    return classOf(this.store.classes, this.chosenId) ?? this.store.classes[this.stage.paints ? 1 : 0];
  }

  get showsCards() {
    return this.view === "review" || (this.view === "label" && !this.tools.length);
  }

  get showsStage() {
    return this.showsCards ? this.cards.large : this.view === "label";
  }

  // The images on screen whose proposals are not the latest model's.
  get outdated() {
    const older = ({ done, fault, replaced, model }, name) => !(done || fault || replaced || model === this.state.model || this.store.needsProposal(name));
    return this.view === "label" && this.state.model ? this.store.shown.filter((name) => this.store.document(name) && older(this.store.document(name), name)) : [];
  }

  render = () => {
    const { store, stage, cards } = this;
    if (this.listing !== this.state.listing) this.#follow();
    if (this.showsCards) stage.open(cards.large ? cards.cards[cards.focus].image : null);
    else stage.open(this.view === "label" ? this.image : null);
    const masks = this.view === "review" && stage.paints; // their cards need no documents
    store.shown = this.showsCards && !masks ? cards.images : [stage.image].filter(Boolean);
    this.paint(this);
    stage.update();
    if (this.showsCards) cards.markSeen();
  };

  // Runs an action of the user's.
  act(action) {
    this.#actions += 1;
    return this.#run(action, (error) => this.tell(error.message, true));
  }

  // Runs a background task of the page's.
  quietly(action) {
    return this.#run(action, (error) => (error.passing ? (this.lost = error.message) : this.tell(error.message, true)));
  }

  tell(text, alarm = false) {
    this.message = { text, alarm };
    clearTimeout(this.told);
    this.told = setTimeout(() => this.quietly(() => (this.message = null)), alarm ? MESSAGE_MS : MESSAGE_MS / 2);
  }

  show(view) {
    if (this.view === "label" && this.showsCards) this.left = this.cards.cards;
    this.view = view;
    this.paint(this); // so that the cards can measure their room
    this.#address();
    if (view === "review") return this.askReview(this.review?.id ?? this.chosen?.id, this.review?.first);
    if (view === "results") return this.results.enter();
    if (this.showsCards && this.left) this.cards.show(this.left);
  }

  relist() {
    const { names, state } = this.store;
    this.listing = state.listing;
    this.listed = names.filter((name) => this.store.stateOf(name).includes(this.filter) && folded(name).includes(folded(this.search)));
  }

  narrow(change) {
    Object.assign(this, change);
    this.relist();
    if (this.showsCards && this.view === "label") this.open(this.listed[0]);
  }

  // With cards, the `following` images fill the page.
  open(image, following = this.listed.slice(Math.max(this.listed.indexOf(image), 0))) {
    Object.assign(this, { view: "label", image, left: null, applied: false, reveal: true });
    this.paint(this);
    if (this.showsCards) this.cards.show([...new Set([image, ...following])].filter(Boolean).map((name) => ({ image: name })));
    for (const name of this.showsCards ? this.cards.images : [image]) this.#visited.add(name);
    this.#address();
  }

  // Opens an image from the results, with the proposal that was counted there.
  openResult(image) {
    this.store.proposals.delete(image);
    this.open(image, []);
    this.applied = true;
  }

  enlarge() {
    const card = this.cards.cards[this.cards.focus];
    if (!this.tools.length || !card) return this.cards.enlarge();
    this.open(card.image);
    this.stage.open(card.image);
    this.stage.selected = card.item;
  }

  turn(way) {
    if (this.view === "review") {
      const first = Math.max(this.review.first + way * this.cards.size, 0);
      if (this.review.cards?.[first]) this.cards.show(this.review.cards.slice((this.review.first = first)));
    } else this.open(this.listed[Math.max(this.listed.indexOf(this.image) + way * (this.showsCards ? this.cards.size : 1), 0)] ?? this.image);
  }

  // Goes to the next image of a check, or the model's choice, or else the next unlabelled one.
  next() {
    if (this.check.active) return this.check.next();
    const place = this.listed.indexOf(this.image) + 1;
    const onward = [...this.listed.slice(place), ...this.listed.slice(0, place)].filter((name) => this.store.stateOf(name) !== "d");
    const [open, visited] = [new Set(onward), (name) => this.#visited.has(name)];
    const wanted = [...new Set([...this.state.order.filter((name) => open.has(name)), ...onward])];
    const order = [...wanted.filter((name) => !visited(name)), ...onward.filter(visited)];
    return order.length ? this.open(order[0], order) : this.tell("Every image here is done. Open Results for the table.");
  }

  accept() {
    if (this.view === "review") return this.enlarge();
    if (this.showsCards ? this.cards.confirm() : this.stage.accept()) this.next();
  }

  empty() {
    if (this.showsCards) this.cards.empty();
    else if (!this.stage.paints && this.stage.empty()) this.next();
  }

  pick(place) {
    const one = this.store.classes[place];
    if (!one || this.view === "results") return;
    this.chosenId = one.id;
    (this.showsCards ? this.cards : this.stage).pick(one.id);
  }

  // A refit never replaces a proposal on screen. This takes the newer one, on request.
  async renew() {
    const images = this.outdated;
    this.applied = false;
    if (this.showsCards) return images.forEach((name) => this.store.proposals.delete(name));
    if (!images.length || this.renewing) return;
    this.renewing = true;
    const [newer] = await call("proposals", { images }).finally(() => (this.renewing = false));
    await this.#idle();
    if (newer && images[0] === this.stage.image && this.outdated.length) this.store.operate({ kind: "propose", newer, pictures: [newer.picture] }, images);
  }

  step(kind) {
    this.stepping = { operation: this.store.operate({ kind }), actions: this.#actions };
  }

  addClass(typed) {
    const id = this.store.nextClass;
    if (!this.#isFree(typed)) return;
    this.store.operate({ kind: "add", class: id, name: typed.trim() });
    this.chosenId = id;
    this.stage.selected = null;
    if (this.stage.paints) this.stage.tool = "brush";
  }

  renameClass(one, typed) {
    if (typed.trim() !== one.name && this.#isFree(typed, one)) this.store.operate({ kind: "rename", class: one.id, name: typed.trim() });
  }

  async configure(change) {
    const { features, learning, objects } = this.state;
    const wanted = (this.options = { features, learning, objects, ...this.options, ...change });
    await this.store.ask("configure", wanted).finally(() => this.options === wanted && (this.options = null));
  }

  async askReview(id, first = 0) {
    const review = (this.review = { id: classOf(this.store.classes, id)?.id ?? this.chosen?.id, first: 0, cards: null });
    this.cards.show([]);
    await this.store.outbox.drained();
    review.cards = review.id ? await call("review", { class: review.id }) : [];
    review.first = review.cards[first] ? first : 0;
    if (review === this.review && this.view === "review") this.cards.show(review.cards.slice(review.first));
  }

  async #run(action, failed) {
    try {
      const running = action();
      this.render();
      await running;
      if (running) this.render();
    } catch (error) {
      if (!("passing" in error)) reportError(error);
      failed(error);
      this.render();
    }
    this.#fetch();
  }

  // Fetches whatever the screen lacks. After a failure, the next poll tries again.
  #fetch() {
    if (this.lost) return;
    this.store.refresh().then(() => this.#askModel(), () => {});
    this.results.follow();
    this.check.follow();
  }

  async #askModel() {
    const { store } = this;
    const images = store.shown.filter((name) => store.needsProposal(name) && !this.#unreadable.has(`${this.state.model} ${name}`)).slice(0, PROPOSED_AT_ONCE);
    if (this.asking || !images.length || this.view !== "label" || !(this.state.model || this.applied)) return;
    this.asking = true;
    const some = this.singly ? images.slice(0, 1) : images;
    await this.quietly(async () => {
      const found = await call("proposals", { images: some, applied: this.applied }).catch((error) => some.map(() => ({ error }))).finally(() => (this.asking = false));
      await this.#idle();
      some.forEach((name, place) => store.needsProposal(name) && this.#offer(name, found[place], some.length));
    });
  }

  #offer(name, proposal, asked) {
    if (!proposal) this.applied = false;
    else if (!proposal.error) this.store.proposals.set(name, proposal);
    else if (proposal.error.passing) throw proposal.error;
    else if (asked > 1) this.singly = true; // to find the image that the model cannot read
    else {
      this.#unreadable.add(`${this.state.model} ${name}`);
      throw proposal.error;
    }
  }

  // Nothing on screen may change during a gesture.
  async #idle() {
    while (this.stage.gesture) await pause(50);
  }

  #isFree(typed, own) {
    const alike = this.store.classes.find((one) => one.id !== own?.id && folded(one.name) === folded(typed));
    if (alike?.name === typed.trim()) this.tell(`There is a class ${alike.name} already. To join two classes, merge them with ✎.`, true);
    else if (typed.trim()) return !alike || confirm(`There is a class “${alike.name}” already. Keep “${typed.trim()}” as another class?`);
    return false;
  }

  #settled(operation, answer, refusal) {
    this.stage.settled(operation, answer);
    if (refusal) this.tell(`Not saved: ${refusal.message}`, true);
    if (answer && ["undo", "redo"].includes(operation.kind)) {
      const { what, images } = answer;
      const step = STEPS[what]?.replace("box", this.stage.tool) ?? "a step";
      const where = images.length > 1 ? ` of ${images.length} images` : images.length ? ` in ${images[0]}` : "";
      this.tell(what ? `${operation.kind === "undo" ? "Undid" : "Redid"} ${step}${where}.` : `There is nothing to ${operation.kind}.`);
      // Shows the images that changed, unless the user has moved on meanwhile.
      const waited = this.stepping?.operation === operation && this.stepping.actions === this.#actions && !this.stage.gesture;
      if (waited && images.length && this.view === "label") this.#return(images);
    }
    this.quietly(() => {});
  }

  #return(images) {
    if (!this.showsCards) return this.open(images[0]);
    this.cards.reveal(images);
    this.image = this.cards.images[0];
  }

  // Handles a change in the folder's list of images.
  #follow() {
    const place = this.listed.indexOf(this.image);
    const known = (name) => this.store.places.has(name);
    this.relist();
    if (this.view === "label" && !this.store.shown.every(known)) {
      this.tell(`${this.store.shown.find((name) => !known(name))} was renamed or deleted on disk. A renamed image keeps its labels.`, true);
      this.open(known(this.image) ? this.image : this.listed[Math.min(Math.max(place, 0), this.listed.length - 1)]);
    }
  }

  #address() {
    const own = { ...(this.image && { image: this.image.toWellFormed() }), view: this.view };
    history.replaceState(null, "", `/#${new URLSearchParams(own)}`);
  }
}
