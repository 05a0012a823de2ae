// Sends a file as rows or as samples. The browser streams it from the disk.

import { call, indexPath } from "../api/api.js";
import { openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, field, fieldsFor } from "../ui/fields.js";
import { routeParameters } from "../api/schema.js";

const FORMATS = "Parquet, CSV, TSV, JSON Lines, JSON, .npy, .fvecs, .bvecs or HDF5";

// A blank field is left out, so the API's empty id_column has a checkbox of its own.
const REWORDED = { id_column: { description: "By default the column called id" } };

const extension = (file) => file.name.match(/\.([^.]+(\.gz)?)$/i)?.[1] ?? "";

export function upload(index) {
  const accepted = routeParameters("post", "/v1/indexes/{name}/imports");
  const reading = accepted.filter(({ place }) => place === "query");
  const options = fieldsFor(reading.map((option) => ({ ...option, ...REWORDED[option.name] })));
  const picker = h("input", { type: "file", required: true });
  const progress = h("progress", { value: 0, "aria-label": "Sent" });
  const sending = h("div.measure", { hidden: true }, progress);
  const route = (value, label) =>
    choice("radio", label, { name: "route", value, checked: value === "imports" });

  async function submit(signal) {
    const [[body], { route, numbered }] = [picker.files, picker.form.elements];
    const parameters = options.parameters();
    if (!parameters.has("format")) parameters.set("format", extension(body));
    if (numbered.checked) parameters.set("id_column", "");
    const onProgress = (share) => (progress.value = share);
    sending.hidden = false;
    try {
      const path = `${indexPath(index.name)}/${route.value}?${parameters}`;
      await call("POST", path, { body, signal, onProgress });
    } finally {
      sending.hidden = true;
    }
  }

  openForm({
    title: `Upload to ${index.name}`,
    content: [
      field("File", picker, FORMATS),
      h(
        "fieldset.switch",
        h("legend", "It holds"),
        route("imports", "Rows to search"),
        route("samples", "Samples to train on"),
      ),
      h(
        "details",
        h("summary", "How to read it"),
        options.element,
        choice("checkbox", "Number the rows instead of reading ids", { name: "numbered" }),
      ),
      sending,
    ],
    action: "Upload",
    submit,
  });
}
