// The API key. It is kept for this tab only, and leaves it only in the Authorization header.

import { openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/fields.js";

const ITEM = "nearkin-key";
const forget = document.getElementById("forget-key");
let asking = null;

forget.hidden = !sessionStorage.getItem(ITEM);
forget.onclick = () => {
  sessionStorage.removeItem(ITEM);
  location.reload();
};

export function authorization() {
  const key = sessionStorage.getItem(ITEM);
  return key && `Bearer ${key}`;
}

/** Resolves once a key has been entered. Requests that are refused together share one question. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const fitsHeader = { pattern: " *[!-~][ -~]*", title: "A key is printable ASCII" };
    const input = h("input", { type: "password", required: true, ...fitsHeader });
    const refusal = h("p.problem", { role: "alert" }, "The server did not accept that key.");
    openForm({
      title: "This server needs a key",
      content: [
        field("API key", input, "Kept until you close this tab"),
        !forget.hidden && refusal,
      ],
      action: "Continue",
      isRequired: true,
      submit() {
        sessionStorage.setItem(ITEM, input.value.trim());
        forget.hidden = false;
        asking = null;
        resolve();
      },
    });
  });
  return asking;
}
