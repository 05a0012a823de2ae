import { h } from "./dom.js";
import { refresh } from "./live.js";
import { button, problem } from "./parts.js";

/** A modal form. It closes once `submit(signal)` succeeds; else it shows why, and keeps the input.
 *
 * Closing it aborts the signal. One that `isRequired` cannot be dismissed.
 */
export function openForm({ title, content, action, submit, look = "primary", isRequired = false }) {
  const closing = new AbortController();
  const outcome = h("div.outcome");
  const confirm = h(`button.${look}`, action);
  const cancel = !isRequired && button("Close", () => dialog.close());

  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus
    outcome.replaceChildren();
    try {
      await submit(closing.signal);
      isRequired = false;
      dialog.close();
      refresh();
    } catch (error) {
      outcome.replaceChildren(problem(error));
      confirm.ariaDisabled = null;
    }
  }

  function onclose() {
    if (isRequired) return dialog.showModal();
    closing.abort();
    dialog.remove();
  }

  const footer = h("footer.actions", cancel, confirm);
  const form = h("form", { onsubmit }, h("h2", title), content, outcome, footer);
  const dialog = h("dialog", { "aria-label": title, onclose }, form);
  document.body.append(dialog);
  dialog.showModal();
}
