// The client of the server's API. An operation stays in browser storage until the server has saved it.

export const RETRY_MS = 1000;
const UNSAVED = [401, 503, 507]; // a restarted server, or a full disk: the operation itself is fine

export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

export async function call(name, body = {}) {
  let response, text;
  try {
    response = await fetch(`/api/${name}`, { method: "POST", body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw Object.assign(new Error("The server has stopped. Start it again, and open its new link."), { passing: true });
  }
  if (response.ok) return JSON.parse(text);
  const cause = text.startsWith("{") ? JSON.parse(text).error : "The server failed; its terminal says why.";
  throw Object.assign(new Error(cause), { passing: UNSAVED.includes(response.status) });
}

// Sends operations one at a time, in order, and retries each until it is answered.
export class Outbox {
  pending = [];
  obstacle = null; // why the first operation cannot be saved yet
  #last = Promise.resolve();
  #count = 0;

  // `deliver` sends one, and `settled` is told its answer or its refusal, once it has left the queue.
  constructor(key, deliver, settled, changed) {
    Object.assign(this, { prefix: `visionstruct operations ${key} `, deliver, settled, changed });
    addEventListener("beforeunload", (event) => this.pending.length && event.preventDefault());
  }

  // Adopts the operations that a closed tab left. An open tab holds a lock on each of its own.
  async resend() {
    const { held } = await navigator.locks.query();
    const left = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix) && !held.some(({ name }) => name === key));
    for (const key of left.sort()) this.#queue(JSON.parse(localStorage[key]), key);
  }

  send(body) {
    const operation = { ...body, id: crypto.randomUUID() };
    const key = `${this.prefix}${Date.now()} ${String(++this.#count).padStart(8, "0")}`;
    try {
      localStorage[key] = JSON.stringify(operation);
    } catch {
      // The storage is full. The operation is still sent, and closing the tab asks first.
    }
    this.#queue(operation, key);
    return operation;
  }

  async drained() {
    while (this.pending.length) await this.#last;
  }

  #queue(operation, key) {
    const before = this.#last;
    this.pending.push(operation);
    this.#last = navigator.locks.request(key, async () => {
      await before;
      const outcome = operation.cancelled ? {} : await this.#delivered(operation);
      delete localStorage[key];
      this.obstacle = null;
      this.pending.shift();
      // An Undo that was meant for a refused operation must not take back the one before.
      for (const later of outcome.refusal ? this.pending : []) later.cancelled ||= ["undo", "redo"].includes(later.kind);
      this.settled(operation, outcome);
    }).catch(reportError);
  }

  async #delivered(operation) {
    for (;;) {
      try {
        return { answer: await this.deliver(operation) };
      } catch (error) {
        if (!error.passing) return { refusal: error };
        this.obstacle = error.message;
        this.changed();
        await pause(RETRY_MS);
      }
    }
  }
}
