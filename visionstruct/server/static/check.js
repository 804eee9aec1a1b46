// The total with an interval: the user corrects images that are drawn at random, and the interval narrows.

import { call } from "./api.js";
import { html } from "./vendor/preact.js";

const whole = (value) => Math.round(value).toLocaleString("en");

export class Check {
  total = null; // the server's latest state of the check, if one has begun
  #opened = new Set(); // the drawn images that have been opened

  constructor(page) {
    Object.assign(this, { page, store: page.store });
  }

  get active() {
    return this.page.view === "label" && this.#opened.has(this.page.image);
  }

  get guidance() {
    return this.active ? "Drawn at random: correct every object. " : "";
  }

  // Fetches the total when the labels have changed, one request at a time.
  follow() {
    const { revision } = this.store.state;
    if (!this.page.tools.length || this.fetching || revision === this.revision) return;
    this.fetching = true;
    this.page.quietly(async () => {
      this.revision = revision;
      this.total = await call("check").finally(() => (this.fetching = false));
    });
  }

  async begin() {
    if (this.total?.checked && !confirm("Draw again? The images that you have checked then count as known, and the interval starts anew.")) return;
    await this.store.outbox.drained();
    if (this.page.stage.paints) await this.page.configure({ objects: true }); // or touching objects would count as one
    this.total = await call("check", { begin: true });
    this.#opened.clear();
    this.next();
  }

  // No image may be skipped, or the rest would not be a random sample.
  next() {
    const { page, store } = this;
    const image = this.total.queue.find((name) => store.stateOf(name) !== "d");
    if (image === undefined) return page.show("results");
    if (!store.places.has(image)) return page.tell(`${image} was drawn, and is no longer in the folder. Put it back, or apply the model and draw again.`, true);
    if (image === page.image && this.active) return page.tell("The total needs this image. Correct it, and press Enter.");
    this.#opened.add(image);
    page.openResult(image);
  }

  // Renders the check's step in the results view.
  step() {
    const { page, total } = this;
    const { made, outdated, status } = this.store.state.jobs.results;
    const ready = made && !outdated && status !== "running";
    return html`<section>
      <h2>3 · Check the total</h2>
      ${total?.queue.length > 0 && html`<button id="check-next" onClick=${() => page.act(() => this.next())}>Check the next image</button>`}
      <button id="check" disabled=${!ready} onClick=${() => page.act(() => this.begin())}>${total ? "Draw again" : "Check random images"}</button>
      ${!total && html`<p class="quiet">Correct about 20, for a total with a 95% interval.</p>`}
    </section>`;
  }

  // Renders the totals, beside every view.
  panel() {
    if (!this.total) return null;
    const { rows, curve, checked, advised, images, known, gone } = this.total;
    const all = rows.at(-1);
    const interval = ({ low, high }) => `${whole(low)} to ${whole(high)}`;
    return html`<section id="total">
      <h2>Total of ${whole(images)} images</h2>
      <p id="estimate">${all ? whole(all.estimate) : "–"}</p>
      ${all && html`<p id="interval">95% interval: ${interval(all)}</p>`}
      ${curve.length > 1 && band(curve)}
      ${rows.slice(0, -1).map((row) => html`<p class="quiet">${row.label}: ${whole(row.estimate)} (${interval(row)})</p>`)}
      <p class="quiet" id="checked">${checked} checked, and ${known} labelled before. ${all ? `The results counted ${whole(all.predicted)}.` : "An interval needs two."}</p>
      ${all && checked < advised && html`<p class="warn">It is rough until you have checked ${advised}.</p>`}
      ${gone > 0 && html`<p class="warn">It still counts the images that have left the folder since the draw: ${gone}.</p>`}
    </section>`;
  }
}

// Plots the estimate and its interval against the sample's size.
function band(curve) {
  const [low, high] = [Math.min(...curve.map((one) => one.low)), Math.max(...curve.map((one) => one.high))];
  const line = (key) => curve.map((one, n) => `${(100 * n) / (curve.length - 1)},${(30 * (high - one[key])) / (high - low || 1)}`);
  return html`<svg id="band" viewBox="0 0 100 30" preserveAspectRatio="none" aria-hidden="true">
    <polygon points=${[...line("high"), ...line("low").reverse()].join(" ")} /><polyline points=${line("estimate").join(" ")} /></svg>`;
}
