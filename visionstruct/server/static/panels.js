// The panels beside the work: the list of images; the classes, the model and the score; and the dialogs.

import { CLASS_KEYS, keysOf } from "./keys.js";
import { html, useLayoutEffect, useRef, useState } from "./vendor/preact.js";

const ROW = 26; // pixels; only the rows in view exist

export function ImageList({ page }) {
  const { store, listed, state } = page;
  const [list, [top, setTop]] = [useRef(), useState(0)];
  useLayoutEffect(() => {
    const [{ scrollTop, clientHeight }, wanted] = [list.current, page.reveal ? ROW * listed.indexOf(page.image) : -1];
    if (wanted >= 0 && (wanted < scrollTop || wanted + ROW > scrollTop + clientHeight)) list.current.scrollTop = wanted - clientHeight / 2;
    page.reveal = false;
  });
  const first = Math.floor(top / ROW);
  const count = (kind) => state.states.split(kind).length - 1;
  const tally = [`${count("d")} of ${store.names.length} done`, count("s") && `${count("s")} started`, count("r") && `${count("r")} replaced`];
  const row = (name, place) => {
    const unlike = state.unfamiliar.includes(name) && store.stateOf(name) === "n";
    return html`<li key=${name} class=${unlike ? "unfamiliar" : store.stateOf(name)} title=${name + (unlike ? " is unlike the labelled images" : "")}
      style=${{ top: ROW * (first + place) }} aria-current=${store.shown.includes(name)} onClick=${() => page.act(() => page.open(name))}>${name}</li>`;
  };
  return html`<nav aria-label="Images">
    <input id="search" type="search" placeholder="Find an image" aria-label="Find an image" value=${page.search} onInput=${({ target }) => page.act(() => page.narrow({ search: target.value }))} />
    <select id="filter" aria-label="Which images" value=${page.filter} onChange=${({ target }) => page.act(() => page.narrow({ filter: target.value }))}>
      <option value="">All images</option>
      <option value="n">Not labelled</option>
      ${page.tools.length > 0 && html`<option value="s">Started</option>`}
      <option value="d">Done</option>
      ${(count("r") > 0 || page.filter === "r") && html`<option value="r">Replaced on disk</option>`}
    </select>
    <div id="list" ref=${list} onScroll=${({ target }) => setTop(target.scrollTop)}>
      <ol id="rows" style=${{ height: ROW * listed.length }}>${listed.slice(first, first + Math.ceil(innerHeight / ROW)).map(row)}</ol>
    </div>
    <p id="tally">${tally.filter(Boolean).join(", ")}</p>
    ${!page.existing && html`<p class="quiet">The folder's earlier labels are ignored. Start with --existing to use them.</p>`}
  </nav>`;
}

export function Sidebar({ page }) {
  return html`<aside><${Classes} page=${page} />${page.check.panel()}<${Model} page=${page} /><${Score} page=${page} />${page.showsStage && html`<${Display} page=${page} />`}</aside>`;
}

function Classes({ page }) {
  const added = ({ key, target }) => {
    if (key !== "Enter") return;
    const name = target.value;
    target.value = "";
    if (!name.trim() || page.tools.length) setTimeout(() => target.blur());
    page.act(() => page.addClass(name));
  };
  return html`<section>
    <h2>Classes</h2>
    <ol id="classes">${page.store.classes.map(({ id, name, colour }, place) => html`<li key=${id}>
      <${Swatch} colour=${colour} name=${name} picked=${(value) => page.act(() => page.store.operate({ kind: "recolour", class: id, colour: value }))} />
      <button class="pick" title=${name} aria-pressed=${page.showsStage && !page.showsCards && id === page.chosen.id} onClick=${() => page.act(() => page.pick(place))}>
        <span>${name}</span><kbd>${CLASS_KEYS[place]}</kbd></button>
      <button class="edit" title="Rename, merge or remove" aria-label=${`Edit ${name}`} onClick=${() => page.act(() => (page.dialog = id))}>✎</button>
    </li>`)}</ol>
    <input id="new-class" placeholder="Add a class (C)" aria-label="Add a class" maxlength="100" onKeyDown=${added} />
  </section>`;
}

// Its value is set only when the colour changes, or each poll would reset an open picker.
function Swatch({ colour, name, picked }) {
  const input = useRef();
  useLayoutEffect(() => void (input.current.value = colour), [colour]);
  return html`<input type="color" ref=${input} aria-label=${`The colour of ${name}`} onChange=${({ target }) => picked(target.value)} />`;
}

function Model({ page }) {
  const { step, error, model, jobs } = page.state;
  const options = { ...page.state, ...page.options };
  const box = (name, text) => html`<label><input id=${name} type="checkbox" checked=${options[name]}
    onChange=${({ target }) => page.act(() => page.configure({ [name]: target.checked }))} /> ${text}</label>`;
  const idle = !model ? "None yet" : page.outdated.length ? "Newer proposals are ready" : "Up to date";
  return html`<section>
    <h2>Quick model</h2>
    <p id="step" class=${step && "busy"}>${step ? `${step[0].toUpperCase()}${step.slice(1)}…` : idle}</p>
    ${error && html`<p id="error" class="warn">Training failed: ${error}. Your labels are saved.</p>`}
    <label>Features <select id="features" value=${options.features} onChange=${({ target }) => page.act(() => page.configure({ features: target.value }))}>
      ${page.features.map((name) => html`<option value=${name}>${name}</option>`)}</select></label>
    ${box("learning", "Learn as I label")}${page.stage.paints && box("objects", "Tell touching objects apart")}
    ${jobs.train.outdated === "classes" && html`<p class="warn">The full model is out of date, since the classes have changed. Train it again in Results.</p>`}
  </section>`;
}

function Score({ page }) {
  const { curve, metric, images } = page.state.score;
  const points = curve.map((value, n) => `${(100 * n) / Math.max(curve.length - 1, 1)},${30 * (1 - value)}`).join(" ");
  return html`<section>
    <h2>Score on unseen images</h2>
    <p id="score">${curve.length ? `${metric} ${curve.at(-1).toFixed(2)}` : "–"}</p>
    ${curve.length > 1 && html`<svg id="curve" viewBox="0 0 100 30" preserveAspectRatio="none" aria-hidden="true"><polyline points=${points} /></svg>`}
    <p class="quiet">${curve.length
      ? `Before your corrections, on the last ${images === 1 ? "image" : `${images} images`}. When it levels off, open Results.`
      : "Each image that you accept tests the model from before you labelled it."}</p>
  </section>`;
}

function Display({ page }) {
  const { display, document } = page.stage;
  const channels = document?.channels ?? [];
  const slider = (name, text, min, max) => html`<label>${text} <input id=${name} type="range" min=${min} max=${max} step="0.01" value=${display[name]}
    onInput=${({ target }) => page.act(() => (display[name] = target.valueAsNumber))} /></label>`;
  return html`<section>
    <h2>Display</h2>
    ${slider("low", "Black", -0.5, 1)}${slider("high", "White", 0.02, 2)}
    ${channels.length > 1 && html`<div id="channels">${channels.map((name) => html`<label><input type="checkbox" checked=${!display.off.has(name)}
      onChange=${() => page.act(() => display.off.delete(name) || display.off.add(name))} />${name}</label>`)}</div>`}
  </section>`;
}

export function Dialog({ page }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    dialog.current.addEventListener("close", () => page.act(() => (page.dialog = null)));
    dialog.current.showModal();
  }, []);
  const edited = page.store.classes.find(({ id }) => id === page.dialog);
  const done = (action) => (event) => {
    event.preventDefault();
    page.act(() => {
      action(event.target);
      page.dialog = null;
    });
  };
  return html`<dialog id="dialog" ref=${dialog}>
    ${page.dialog === "keys" && html`<h2>Keys</h2><dl>${keysOf(page).map(([names, meaning]) => html`<dt>${names}</dt><dd>${meaning}</dd>`)}</dl>`}
    ${edited && html`<${ClassForms} page=${page} one=${edited} done=${done} />`}
    <button onClick=${done(() => {})}>Close</button>
  </dialog>`;
}

function ClassForms({ page, one, done }) {
  const { store, stage } = page;
  const others = store.classes.filter((other) => other.id !== one.id);
  const needed = stage.paints && (one.id === store.classes[0].id || others.length < 2); // a mask has a ground and a figure
  const [name, setName] = useState(one.name);
  return html`<h2>The class ${one.name}</h2>
    <form onSubmit=${done(() => page.renameClass(one, name))}>
      <input id="class-name" aria-label="Its name" maxlength="100" value=${name} onInput=${({ target }) => setName(target.value)} /><button>Rename</button>
    </form>
    ${!needed && others.length > 0 && html`<form onSubmit=${done(({ into }) => store.operate({ kind: "merge", class: one.id, into: Number(into.value) }))}>
      <select name="into" aria-label="The class to merge it into">${others.map((other) => html`<option value=${other.id}>${other.name}</option>`)}</select><button>Merge into this</button>
    </form>`}
    ${!needed && html`<form onSubmit=${done(() => store.operate({ kind: "drop", class: one.id }))}>
      <span class="quiet">${stage.paints ? "Its pixels become background." : "Its labels are taken away."}</span><button>Remove the class</button>
    </form>`}
    <p class="quiet">Undo takes any of these back.</p>`;
}
