// The page's layout. It is rendered again from the `Page` after every change.

import { call } from "./api.js";
import { listenToKeys } from "./keys.js";
import { Page } from "./page.js";
import { Dialog, ImageList, Sidebar } from "./panels.js";
import { TOOLS } from "./tools.js";
import { html, render } from "./vendor/preact.js";

const VIEWS = { label: "Label", review: "Review", results: "Results" };

function Header({ page }) {
  const { stage, cards, state, view, store: { outbox } } = page;
  const button = (id, text, key, action, more = {}) => html`<button id=${id} ...${more} onClick=${() => page.act(action)}>${text}${key && html` <kbd>${key}</kbd>`}</button>`;
  const waiting = outbox.pending.length;
  const canAccept = page.showsCards ? cards.cards.length > 0 : stage.canAccept;
  return html`<header>
    <h1><b>visionstruct</b> ${page.folder}</h1>
    <div class="group" id="views">${Object.entries(VIEWS).map(([name, title]) => button(`view-${name}`, title, "", () => page.show(name), { "aria-pressed": name === view }))}</div>
    <div class="group">
      ${button("undo", "Undo", "", () => page.step("undo"), { title: "Ctrl+Z", disabled: !(state.undo || waiting) })}
      ${button("redo", "Redo", "", () => page.step("redo"), { title: "Ctrl+Shift+Z", disabled: !state.redo })}
    </div>
    <output id="saved">${waiting ? `${waiting} not saved yet` : "Saved"}</output>
    <div class="group">
      ${view === "label" && html`
        ${page.outdated.length > 0 && button("renew", page.renewing ? "Fetching…" : "Newer proposals", "U", () => page.renew(), { class: "offer" })}
        ${stage.document?.done && !page.showsCards && button("reopen", "Reopen", "R", () => stage.reopen())}
        ${page.showsStage && !page.showsCards && !stage.paints && button("empty", "No objects", "X", () => page.empty())}
        ${button("next", "Next", "N", () => page.next())}
        ${button("accept", page.showsCards ? "Confirm" : "Accept", "↵", () => page.accept(), { class: "primary", disabled: !canAccept })}`}
      ${button("help", "?", "", () => (page.dialog = "keys"), { "aria-label": "Keys" })}
    </div>
  </header>`;
}

// Renders one line that says what to do next, or what is in the way.
function Guidance({ page }) {
  const { stage, cards, store, review } = page;
  const troubled = page.view === "label" && store.shown.find((name) => store.document(name)?.replaced || (page.showsStage && store.document(name)?.fault));
  if (troubled) {
    const { fault, replaced, own } = store.document(troubled);
    const button = (kind, text) => html` <button id=${kind} onClick=${() => page.act(() => store.operate({ kind }, [troubled]))}>${text}</button>`;
    return html`<p id="hint" class="warn">${fault ?? `${troubled} was replaced on disk after you labelled it. Its labels are set aside.`}
      ${replaced && !fault && button("keep", "Keep them")}${(replaced || own) && button("clear", "Clear its labels")}</p>`;
  }
  if (page.view === "results") return html`<p id="hint">${page.results.guidance}</p>`;
  if (page.view === "label") return html`<p id="hint">${page.check.guidance}${page.showsCards ? cards.guidance : stage.document ? stage.guidance : "Opening…"}${page.outdated.length > 0 && " U shows what the newer model proposes."}</p>`;
  const count = review?.cards?.length;
  const mend = stage.paints ? "Double-click one to correct it." : "A class's key corrects the selection, and Delete removes its label.";
  return html`<p id="hint">
    <select id="reviewed" aria-label="The class to review" value=${review?.id} onChange=${({ target }) => page.act(() => page.askReview(Number(target.value)))}>
      ${store.classes.map(({ id, name }) => html`<option value=${id}>${name}</option>`)}</select>
    ${count === undefined ? " Asking the model…" : count ? ` ${review.first + 1} to ${review.first + cards.cards.length} of ${count}, the most doubted first. ${mend}` : " Nothing has this class yet."}</p>`;
}

// Renders the tools, and the gestures of the current one.
function Footer({ page }) {
  const { stage, cards } = page;
  const turn = (way, text) => html`<button id=${way > 0 ? "later" : "earlier"} onClick=${() => page.act(() => page.turn(way))}>${text}</button>`;
  const split = page.state.objects && stage.paints ? " · Two dabs split an object, and a stroke joins two" : "";
  if (page.showsCards) {
    return html`<footer>${turn(-1, "‹ Back")}${turn(1, "On ›")}
      <span id="gestures">${cards.large ? "Arrows: other images · Wheel: zoom · Esc: back to the cards" : "Click, Shift+click or arrows: select · A: all · Double-click: view large"}</span></footer>`;
  }
  return html`<footer>
    ${stage.tools.length > 1 && html`
      ${stage.tools.map((tool) => html`<button id=${tool} aria-pressed=${tool === stage.tool} onClick=${() => page.act(() => (stage.tool = tool))}>${TOOLS[tool].title} <kbd>${TOOLS[tool].key.toUpperCase()}</kbd></button>`)}`}
    ${stage.paints && html`
      <input id="radius" type="range" min="1" max="80" aria-label="The brush's size" value=${stage.radius} onInput=${({ target }) => page.act(() => (stage.radius = target.valueAsNumber))} />`}
    <span id="gestures">${TOOLS[stage.tool].gestures}${split} · Wheel: zoom · Right button: pan</span></footer>`;
}

function Alert({ page }) {
  const { lost, message, state, store: { outbox } } = page;
  const obstacle = outbox.obstacle && `${outbox.obstacle} Your edits are kept in this browser until they can be saved.`;
  const text = obstacle ?? lost ?? message?.text ?? state.trouble;
  return text ? html`<p id="alert" role="alert" class=${text === message?.text && !message.alarm ? "calm" : ""}>${text}</p>` : null;
}

function App({ page }) {
  const { stage, cards } = page;
  const focused = page.showsCards && cards.large && cards.cards[cards.focus];
  return html`
    <${Header} page=${page} />
    <${ImageList} page=${page} />
    <main>
      <${Guidance} page=${page} />
      <div id="work">
        <div id="stage" hidden=${!page.showsStage} ref=${(holder) => holder && !holder.firstChild && holder.append(stage.canvas)}></div>
        ${page.showsCards && cards.view()}
        ${focused && html`<figure id="large"><span>${focused.image}</span>${cards.caption(focused)}</figure>`}
        ${page.view === "results" && page.results.view()}
        <${Alert} page=${page} />
      </div>
      ${page.view !== "results" && html`<${Footer} page=${page} />`}
    </main>
    <${Sidebar} page=${page} />
    ${page.dialog && html`<${Dialog} page=${page} />`}`;
}

const paint = (page) => render(html`<${App} page=${page} />`, document.body);
export const page = new Page(await call("about"), await call("state"), paint);
document.title = `${page.folder} · visionstruct ${page.task}`;
listenToKeys(page);
page.start();
