// The last view: training the full model, applying it, the table of results, and the downloads.

import { call } from "./api.js";
import { html } from "./vendor/preact.js";

const ROWS = 200; // rows shown at first, and added on request
const APPLIES = { full: "the full model", given: "the model of --model", quick: "the quick model; the full one is mostly better" };
const CHANGED = { classes: "The classes have", labels: "The labels or the images have", model: "The model has" };
const ENDED = { failed: "It failed. Your labels are saved.", stopped: "It was stopped.", interrupted: "It was cut off. Start it again." };

const figure = (value) => (typeof value === "number" ? value.toLocaleString("en", { maximumSignificantDigits: value < 1000 ? 3 : 12, maximumFractionDigits: 0, roundingPriority: value < 1000 ? "morePrecision" : "lessPrecision" }) : value);

export class Results {
  name = "results"; // the job whose table shows
  table = null;
  order = { column: "image", way: 1 };
  limit = ROWS;

  constructor(page) {
    Object.assign(this, { page, store: page.store });
  }

  get jobs() {
    return this.store.state.jobs;
  }

  // The user's labels override predictions, so results that lack the latest labels are made again.
  async enter() {
    await this.store.outbox.drained();
    const { outdated, status } = this.jobs.results;
    if (outdated && status === "done" && this.store.state.applies) await this.run("results");
  }

  async run(name) {
    await this.store.outbox.drained();
    if (name !== "train") this.name = name;
    await this.store.ask("job", { name, stop: this.jobs[name].status === "running" });
  }

  // Fetches the table when a job has made a new one.
  follow() {
    const { name } = this;
    const key = `${name} ${this.jobs[name].made}`;
    if (this.page.view !== "results" || key === this.key) return;
    Object.assign(this, { key, table: null, limit: ROWS });
    if (!this.jobs[name].made) return;
    this.page.quietly(async () => {
      const table = await call("table", { name }).catch((error) => {
        if (error.passing) this.key = null;
        throw error;
      });
      if (key === this.key) this.#sort(table);
    });
  }

  get guidance() {
    const [{ applies }, { made, outdated, status }] = [this.store.state, this.jobs[this.name]];
    if (Object.values(this.jobs).some((job) => job.status === "running")) return "This goes on in the background. You can label meanwhile, or close the page.";
    if (!applies) return "Label a few images first. Then train the full model here, and apply it.";
    if (!made || status !== "done") return applies === "full" ? "Apply the model, to get a row for every image." : "Train the full model, then apply it to get a row for every image.";
    return outdated ? "Apply the model again, to bring the table up to date." : "Download the results. A row opens its image, where you can correct it.";
  }

  view() {
    const { page, jobs } = this;
    const { report, applies, shared, formats } = this.store.state;
    return html`<div id="results">
      <div id="steps">
        <section>
          <h2>1 · Train</h2>
          ${this.#job("train", "Train the full model", applies !== "full")}
          ${report && html`<a id="report" href=${`${shared}/report/report.html`} target="_blank">Open its report</a>`}
          ${jobs.train.outdated && html`<p id="model-outdated" class="warn">The trained model is out of date. ${CHANGED[jobs.train.outdated]} changed since.</p>`}
        </section>
        <section>
          <h2>2 · Apply</h2>
          ${this.#job("results", "Apply to this folder", applies === "full" && !jobs.results.made)}
          ${page.other && this.#job("other-results", `Apply to ${page.other}`, false)}
          ${applies && html`<p class="quiet">It uses ${APPLIES[applies]}. Your own labels always win.</p>`}
        </section>
        ${page.tools.length > 0 && page.check.step()}
        <section>
          <h2>${page.tools.length ? 4 : 3} · Download</h2>
          <button id="download" class=${this.table && "primary"} disabled=${!this.table || Boolean(jobs[this.name].outdated) || this.packing}
            onClick=${() => page.act(() => this.#download(this.name))}>Download results</button>
          <select id="export" aria-label="Export your labels" value="" disabled=${this.packing} onChange=${({ target }) => page.act(() => this.#download(target.value))}>
            <option value="">${this.packing ? "Packing…" : "Export labels as…"}</option>
            ${Object.entries(formats).map(([format, title]) => html`<option value=${format}>${title}</option>`)}
          </select>
        </section>
      </div>
      ${this.table && this.#table()}
    </div>`;
  }

  #job(name, title, primary) {
    const { status, lines } = this.jobs[name];
    const running = status === "running";
    const [, done, total] = lines.at(-1)?.match(/: (\d+) of (\d+)$/) ?? [];
    return html`
      <button id=${`run-${name}`} class=${primary && !running && "primary"} disabled=${name !== "train" && !running && !this.store.state.applies}
        onClick=${() => this.page.act(() => this.run(name))}>${running ? "Stop" : title}</button>
      ${running && (total ? html`<progress key="known" value=${done} max=${total} />` : html`<progress key="unknown" />`)}
      ${(running || status in ENDED) && html`<pre>${[...lines.slice(status === "failed" ? -6 : -1), ENDED[status]].join("\n").trim()}</pre>`}`;
  }

  #table() {
    const { page, name, table: { columns, rows, left_out: leftOut } } = this;
    const { outdated } = this.jobs[name];
    const gallery = `${this.store.state.shared}/${name}/gallery.html`;
    const opened = (image) => (name === "results" ? page.openResult(image) : open(`${gallery}#gallery?${new URLSearchParams({ search: image })}`));
    const heading = (column) => html`
      <th aria-sort=${column === this.order.column ? ["descending", "", "ascending"][this.order.way + 1] : "none"} class=${typeof rows[0].values[column]}>
        <button onClick=${() => page.act(() => this.#sortBy(column))}>${column}</button></th>`;
    const tally = (values) => [...Map.groupBy(values, (value) => value)].map(([value, all]) => `${value} ${figure(all.length)}`).sort().join(", ");
    const total = (column) => {
      const values = rows.map((row) => row.values[column]).filter((value) => value !== undefined);
      return typeof values[0] === "number" ? figure(values.reduce((a, b) => a + b)) : tally(values.flatMap((own) => (own || "no tags").split(";")));
    };
    return html`
      <p class="quiet">
        ${page.other && this.jobs.results.made && this.jobs["other-results"].made && html`
          <select aria-label="Which folder" value=${name} onChange=${({ target }) => page.act(() => (this.name = target.value))}>
            <option value="results">${page.folder}</option><option value="other-results">${page.other}</option>
          </select> `}
        <a href=${gallery} target="_blank">Open the gallery</a>
        ${outdated && html`<span id="results-outdated" class="warn"> ${CHANGED[outdated]} changed since this table was made.</span>`}
        ${leftOut.length > 0 && html`<span class="warn"> Files left out: ${leftOut.length}. The first, ${leftOut[0].join(", ")}.</span>`}
      </p>
      <div id="table"><table>
        <thead><tr>${["image", "source", ...columns].map(heading)}</tr></thead>
        <tbody>${rows.slice(0, this.limit).map(({ image, source, values, unfamiliar }) => html`
          <tr key=${image} onClick=${() => page.act(() => opened(image))}>
            <td><button>${image}</button></td><td class=${source}>${source}${unfamiliar && html`<span class="warn" title="Unlike the labelled images, so the answer may be poor"> · unfamiliar</span>`}</td>
            ${columns.map((column) => html`<td class=${typeof values[column]}>${figure(values[column])}</td>`)}
          </tr>`)}
          ${rows.length > this.limit && html`<tr><td><button onClick=${() => page.act(() => (this.limit += 5 * ROWS))}>Show more of the ${figure(rows.length)}</button></td></tr>`}
        </tbody>
        <tfoot><tr><td>Total of ${figure(rows.length)} images</td><td>${tally(rows.map(({ source }) => source))}</td>
          ${columns.map((column) => html`<td class=${typeof rows[0].values[column]}>${total(column)}</td>`)}</tr></tfoot>
      </table></div>`;
  }

  #sortBy(column) {
    this.order = { column, way: column === this.order.column ? -this.order.way : 1 };
    this.#sort(this.table);
  }

  #sort(table) {
    const { column, way } = this.order;
    const [key, { compare }] = [(row) => row.values[column] ?? row[column] ?? 0, new Intl.Collator("en", { numeric: true })];
    table.rows.sort((a, b) => way * (typeof key(a) === "number" ? key(a) - key(b) : compare(key(a), key(b))));
    this.table = table;
  }

  async #download(what) {
    this.packing = true;
    try {
      await this.store.outbox.drained();
      Object.assign(document.createElement("a"), { href: await call("pack", { what }), download: "" }).click();
    } finally {
      this.packing = false;
    }
  }
}
