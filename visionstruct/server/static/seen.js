// Tracks which proposals the user has had time to see. Enter accepts only those.

const GLANCE_MS = 250; // a key that is pressed sooner is not a response to what appeared

export class Seen {
  #since = new Map();

  // Records that a proposal is on screen now.
  mark(key) {
    if (!this.#since.has(key)) this.#since.set(key, performance.now());
  }

  has(key) {
    return performance.now() - this.#since.get(key) >= GLANCE_MS;
  }

  clear() {
    this.#since.clear();
  }
}
