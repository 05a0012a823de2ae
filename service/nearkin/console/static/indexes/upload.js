// Sends a file as rows or as samples. The browser streams it from the disk.

import { call, get, indexPath } from "../api/api.js";
import { routeParameters } from "../api/schema.js";
import { openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, field, fieldsFor } from "../ui/fields.js";
import { refresh } from "../ui/live.js";
import { problem } from "../ui/parts.js";
import { inConsoleTerms } from "../ui/wording.js";
import { denseVectors } from "./vectors.js";

const FORMATS =
  "Parquet, CSV, TSV, JSON Lines, JSON, .npy, .npz, .vec, .fvecs, .bvecs, HDF5, or a .tar of shards";
const OPTIONS = "How to read it";

// The form has other ways to say these.
const HIDDEN = ["filename", "using", "wait"];
const REWORDED = {
  id_column: { description: "By default the column called id" },
  format: { description: "By default the file's extension, such as csv or jsonl.gz" },
};

const optionsOf = (route) =>
  routeParameters("post", `/v1/indexes/{name}/${route}`).filter(
    ({ place, name }) => place === "query" && name !== "wait",
  );

/** Why a file was refused, and what to do about it in the form for uploads. */
export function uploadRefusal(filename, message) {
  const names = optionsOf("imports").map(({ name }) => name);
  const prefix = filename ? `${filename}: ` : "";
  const cause = message.startsWith(prefix) ? message.slice(prefix.length) : message;
  const reworded = inConsoleTerms(cause, names);
  return prefix + reworded + (reworded === cause ? "" : ` (see “${OPTIONS}” in Upload)`);
}

/** The field that says which dense vector a file's vectors are, if there is a choice. */
function vectorChoice(index) {
  const names = denseVectors(index).flatMap(({ using }) => using ?? []);
  const usual = h(
    "option",
    { value: "" },
    index.dimension ? "the unnamed one" : "by their columns",
  );
  const select = h(
    "select",
    { name: "using" },
    usual,
    names.map((name) => h("option", name)),
  );
  return names.length > 0 && field("Its vectors are", select);
}

function meter() {
  const [bar, caption] = [h("progress", { "aria-label": "Progress" }), h("small.quiet")];
  const element = h("div", { hidden: true }, h("div.measure", bar), caption);
  const show = (text, share) => {
    element.hidden = false;
    caption.textContent = text;
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  };
  return { element, show };
}

/** Throws the job's error, unless it succeeds. */
async function follow(job, progress, signal) {
  refresh();
  while (!job.finished_at) {
    progress.show("Importing. This goes on if you close the form.", job.progress);
    job = await get(`v1/jobs/${job.id}?wait=1`, signal);
  }
  if (job.state !== "succeeded") throw new Error(job.error ?? "the import was cancelled");
}

/** `route` is "imports" for rows, or "samples". */
export function upload(index, route = "imports") {
  const reading = optionsOf("imports").filter(({ name }) => !HIDDEN.includes(name));
  const options = fieldsFor(reading.map((option) => ({ ...option, ...REWORDED[option.name] })));
  const numbered = choice("checkbox", "Number the rows instead of reading ids", {});
  const details = h("details", h("summary", OPTIONS), options.element, numbered);
  const picker = h("input", { type: "file", required: true });
  const progress = meter();
  const holds = (value, label) =>
    choice("radio", label, { name: "route", value, checked: value === route });

  function parametersFor(file, route, using) {
    const parameters = options.parameters();
    if (!file.size) throw new Error("the file is empty; choose another");
    parameters.set("filename", file.name);
    if (using) parameters.set("using", using);
    if (numbered.control.checked) parameters.set("id_column", "");
    const taken = optionsOf(route).map(({ name }) => name);
    return new URLSearchParams([...parameters].filter(([name]) => taken.includes(name)));
  }

  async function submit(signal) {
    const [body] = picker.files;
    const { route = "imports", using } = Object.fromEntries(new FormData(picker.form));
    const path = `${indexPath(index.name)}/${route}?${parametersFor(body, route, using)}`;
    const onProgress = (share) =>
      progress.show("Closing the form stops the upload.", share < 1 ? share : undefined);
    try {
      onProgress(1);
      const answer = await call("POST", path, { body, signal, onProgress });
      if (route === "imports") await follow(answer, progress, signal);
    } finally {
      progress.element.hidden = true;
    }
  }

  function explain(error) {
    const message = uploadRefusal(picker.files[0]?.name, error.message);
    details.open ||= message.includes(OPTIONS);
    return problem({ message });
  }

  const contents = h(
    "fieldset.switch",
    h("legend", "It holds"),
    holds("imports", "Rows to search"),
    holds("samples", "Samples to train on"),
  );
  openForm({
    title: `Upload to ${index.name}`,
    content: [
      field("File", picker, FORMATS),
      progress.element,
      denseVectors(index).length > 0 && contents,
      vectorChoice(index),
      details,
    ],
    action: "Upload",
    submit,
    explain,
  });
}
