// The API keys that have been created. Only the admin key can see or change them.

import { call, get, post } from "../api/api.js";
import { componentFields } from "../api/schema.js";
import { openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { fieldsFor } from "../ui/fields.js";
import { count, moment } from "../ui/format.js";
import { live } from "../ui/live.js";
import { badge, button, copyable, empty, heading, table } from "../ui/parts.js";

const LATEST = 500;

function showOnce({ key }) {
  openForm({
    title: "Copy the key now",
    content: [h("p", "The server keeps only its hash, and cannot show it again."), copyable(key)],
    action: "Done",
    submit() {},
  });
}

function createKey() {
  const fields = fieldsFor(componentFields("KeyRequest"), { unset: "" });
  openForm({
    title: "New key",
    content: fields.element,
    action: "Create",
    submit: async () => showOnce(await post("v1/keys", fields.values())),
  });
}

const revokeKey = (key) =>
  openForm({
    title: `Revoke ${key.label || "this key"}`,
    content: h("p", "Every server refuses it at once, and for good."),
    action: "Revoke",
    look: "danger",
    submit: () => call("DELETE", `v1/keys/${key.id}`),
  });

const quiet = (text) => h("span.quiet", text);

function expiry({ expires_at }) {
  if (!expires_at) return quiet("never");
  return new Date(expires_at) < new Date() ? badge("expired", "failed") : moment(expires_at);
}

const COLUMNS = [
  { title: "Label or id", cell: (key) => key.label || quiet(key.id), look: "wide" },
  { title: "Access", cell: (key) => key.access },
  {
    title: "Indexes",
    cell: ({ indexes }) => (indexes ? indexes.join(", ") || quiet("none left") : quiet("any")),
    look: "wrapped",
  },
  {
    title: "Namespace",
    cell: ({ namespace }) => (namespace === null ? quiet("any") : namespace || quiet("default")),
    look: "wrapped",
  },
  { title: "Created", cell: (key) => moment(key.created_at) },
  { title: "Expires", cell: expiry },
  { title: "Actions", cell: (key) => button("Revoke", () => revokeKey(key), "small") },
];

function render({ keys }) {
  if (!keys.length)
    return empty("No keys yet", h("p", "Give each app or tenant a key of its own."));
  return [
    h(
      "div.card",
      table("Keys", COLUMNS, keys, (key) => key.id),
    ),
    keys.length === LATEST &&
      quiet(`These are the latest ${count(LATEST)}. The API lists them all.`),
  ];
}

export const keysPage = ({ signal }) => [
  heading("Keys", null, button("New key", createKey, "primary")),
  live({ load: () => get(`v1/keys?limit=${LATEST}`, signal), render, signal }),
];
