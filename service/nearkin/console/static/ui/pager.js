// The buttons that turn the pages of a list. A trail is the cursors that led to the page shown.

import { h } from "./dom.js";

/** `next` is the next page's cursor, if there is one. A button calls `turnTo` with the new trail.
 *
 * Both buttons stay in place on every page, so that the keyboard's focus does.
 */
export function pager(trail, next, turnTo) {
  const turn = (label, to) =>
    h("button.small", { "aria-disabled": !to && "true", onclick: () => to && turnTo(to) }, label);
  if (!trail.length && !next) return null;
  return h(
    "div.actions.pager",
    { "data-key": "pager" },
    turn("Previous", trail.length > 0 && trail.slice(0, -1)),
    turn("Next", next && [...trail, next]),
  );
}
