// The forms that change something. Their fields come from the schema, and the server checks them.

import { call, indexPath, post } from "../api/api.js";
import { openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, fieldsFor } from "../ui/fields.js";
import { counted } from "../ui/format.js";
import { componentFields } from "../api/schema.js";
import { indexLink } from "./summary.js";

export function createIndex() {
  const properties = componentFields("NewIndex");
  const hidden = ["exist_ok", "vectors", "metadata"];
  const fields = fieldsFor(properties.filter(({ name }) => !hidden.includes(name)));
  openForm({
    title: "New index",
    content: fields.element,
    action: "Create",
    async submit() {
      location.hash = indexLink((await post("v1/indexes", fields.values())).name);
    },
  });
}

export function changeIndex(index) {
  const options = { unset: "unchanged", initial: index };
  const hidden = ["using", "metadata", ...(index.dimension ? [] : ["target_recall", "auto_train"])];
  const properties = componentFields("IndexChanges").filter(({ name }) => !hidden.includes(name));
  const fields = fieldsFor(properties, options);
  openForm({
    title: `Settings of ${index.name}`,
    content: fields.element,
    action: "Save",
    submit: () => call("PATCH", indexPath(index.name), { body: JSON.stringify(fields.values()) }),
  });
}

export function train(index) {
  const fields = fieldsFor(componentFields("TrainingRequest"));
  const source = index.samples ? counted(index.samples, "sample") : counted(index.count, "row");
  const warning =
    "This index keeps only codes: once a row has its code, its vector is gone for good.";
  openForm({
    title: `Train ${index.name}`,
    content: [
      h("p.quiet", `Learns from its ${source}. Searches go on meanwhile.`),
      index.keep_vectors === "none" && h("p.warning", warning),
      fields.element,
    ],
    action: "Train",
    submit: () => post(`${indexPath(index.name)}/train`, fields.values()),
  });
}

export function deleteIndex(index) {
  const confirmation = h("input", { name: "confirmation", required: true, autocomplete: "off" });
  openForm({
    title: `Delete ${index.name}`,
    content: [
      h("p", `This removes the index and its ${counted(index.count, "row")} for good.`),
      field("Type its name to confirm", confirmation),
    ],
    action: "Delete",
    look: "danger",
    async submit() {
      if (confirmation.value !== index.name) throw new Error("That is not this index's name.");
      await call("DELETE", indexPath(index.name));
      location.hash = "#/indexes";
    },
  });
}

export const deleteSamples = (index) =>
  openForm({
    title: `Delete ${counted(index.samples, "sample")}`,
    content: h("p", "The model stays. Later trainings will learn from the stored rows."),
    action: "Delete",
    look: "danger",
    submit: () => call("DELETE", `${indexPath(index.name)}/samples`),
  });

export const cancelJob = (job) =>
  openForm({
    title: `Cancel this ${job.kind} job`,
    content: h("p", `Its work so far is dropped, and ${job.index} stays as it was.`),
    action: "Cancel the job",
    look: "danger",
    submit: () => post(`v1/jobs/${job.id}/cancel`),
  });
