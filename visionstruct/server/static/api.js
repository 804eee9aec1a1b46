// Talking to the server. An edit stays in the browser's storage until the server has it on disk.

const RETRY_MS = 1000;
const UNSAVED = [401, 507]; // a restarted server, or a full disk: the edit itself is fine

export const element = (id) => document.getElementById(id);

// Children that are strings stay text.
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function call(name, body = {}) {
  let response;
  try {
    response = await fetch(`/api/${name}`, { method: "POST", body: JSON.stringify(body) });
  } catch {
    throw Object.assign(new Error("The server has stopped. Start it again, and open its new link."), { passing: true });
  }
  const answer = await response.json().catch(() => ({ error: "The server failed; its terminal says why." }));
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error), { passing: UNSAVED.includes(response.status) });
}

export class Outbox {
  // `watch` is told the number of unsaved edits, and what keeps them so.
  constructor(key, watch) {
    Object.assign(this, { prefix: `visionstruct ${key} `, watch, waiting: 0, last: Promise.resolve() });
    addEventListener("beforeunload", (event) => this.waiting && event.preventDefault());
  }

  // Those that a closed tab left. An open tab holds a lock on each of its own.
  async resend() {
    const { held } = await navigator.locks.query();
    const left = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix) && !held.some(({ name }) => name === key));
    await Promise.allSettled(left.sort().map((key) => this.send(JSON.parse(localStorage[key]), key)));
  }

  send(edit, key = `${this.prefix}${Date.now()} ${performance.now().toFixed(3).padStart(16, "0")}`) {
    localStorage[key] = JSON.stringify(edit);
    this.watch(++this.waiting);
    const before = this.last;
    const sent = navigator.locks.request(key, () => before.then(() => this.#deliver(edit, key)));
    this.last = sent.catch(() => {});
    return sent;
  }

  async #deliver(edit, key) {
    let refusal;
    try {
      for (;;) {
        try {
          return await call("edit", edit);
        } catch (error) {
          if (!error.passing) throw (refusal = error);
          this.watch(this.waiting, error);
          await new Promise((resume) => setTimeout(resume, RETRY_MS));
        }
      }
    } finally {
      delete localStorage[key];
      this.watch(--this.waiting, refusal);
    }
  }
}
