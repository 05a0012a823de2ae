import { h } from "./dom.js";
import { refresh } from "./live.js";
import { button, problem, submitButton } from "./parts.js";

/** Dismisses every form that can be, as when what they are about is no longer shown. */
export function closeForms() {
  for (const dialog of document.querySelectorAll("dialog:not([data-required])")) dialog.close();
}

addEventListener("hashchange", closeForms);

/** A modal form. It closes once `submit(signal)` succeeds; else it shows why, and keeps the input.
 *
 * Closing it aborts the signal. One that `isRequired` cannot be dismissed. `explain(error)` gives
 * what to show for a failure.
 */
export function openForm({
  title,
  content,
  action,
  submit,
  explain,
  look = "primary",
  isRequired,
}) {
  const closing = new AbortController();
  const outcome = h("div.outcome");
  const confirm = submitButton(action, look);
  const cancel = !isRequired && button("Close", () => dialog.close());
  explain ??= (error) =>
    problem(
      error,
      [...form.elements].map(({ name }) => name),
    );

  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus
    outcome.replaceChildren();
    try {
      await submit(closing.signal);
      isRequired = false;
      dialog.close();
    } catch (error) {
      outcome.replaceChildren(explain(error));
      confirm.ariaDisabled = null;
    }
    refresh();
  }

  function onclose() {
    if (isRequired) return dialog.showModal();
    closing.abort();
    dialog.remove();
  }

  const footer = h("footer.stack", outcome, h("div.actions", cancel, confirm));
  const form = h("form", { onsubmit }, h("h2", title), content, footer);
  const dialog = h("dialog", { "aria-label": title, "data-required": isRequired, onclose }, form);
  document.body.append(dialog);
  dialog.showModal();
}
