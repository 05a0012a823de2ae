// Keeps a part of the page current.

import { h, patch } from "./dom.js";
import { problem } from "./parts.js";

const BUSY_MILLISECONDS = 600;
const IDLE_MILLISECONDS = 3000;
const REFRESH = "nearkin-refresh";

/** Asks every live part to load again now. */
export const refresh = () => dispatchEvent(new Event(REFRESH));

document.addEventListener("visibilitychange", refresh);

/** An element that shows `render(await load())` until `signal` aborts.
 *
 * While loading fails, it says why above what it last showed. If its subject no longer exists, it
 * shows nothing else, and calls `onGone`.
 */
export function live({ load, render, isBusy = () => false, onGone, signal }) {
  const [notice, content] = [h("div.outcome"), h("div.stack")];
  let timer;
  let latest = 0;

  async function update() {
    clearTimeout(timer);
    const turn = ++latest;
    const isWanted = () => turn === latest && !signal.aborted;
    let wait = IDLE_MILLISECONDS;
    try {
      const state = await load();
      if (!isWanted()) return;
      patch(content, render(state));
      patch(notice);
      if (isBusy(state)) wait = BUSY_MILLISECONDS;
    } catch (error) {
      if (!isWanted()) return;
      patch(notice, problem(error));
      if (error.status === 404) {
        patch(content);
        onGone?.();
      }
    }
    if (!document.hidden) timer = setTimeout(update, wait);
  }

  addEventListener(REFRESH, update, { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  update();
  return h("div.stack", notice, content);
}
