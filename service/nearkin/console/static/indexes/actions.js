// The forms that change something. Their fields come from the schema, and the server checks them.

import { call, indexPath, post, save, send } from "../api/api.js";
import { stringify } from "../api/json.js";
import { componentFields } from "../api/schema.js";
import { openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, field, fieldsFor } from "../ui/fields.js";
import { counted } from "../ui/format.js";
import { indexLink } from "./summary.js";
import { upload } from "./upload.js";
import { keepsOnlyCodes, needsSamples, titleOf, usingQuery } from "./vectors.js";

// The settings of one dense vector, which has none if only its codes are kept.
const UPKEEP = ["target_recall", "auto_train"];
const HINTS = {
  target_recall: "The recall that searches must reach; 95% by default",
  auto_train: "On by default, unless only codes are kept",
  metadata: 'Your own notes as JSON, such as `{"model": "e5-small-v2"}`',
  vectors: 'Named vectors as JSON, such as `{"image": {"dimension": 512}}`',
};

const offered = (component, isOffered) =>
  componentFields(component)
    .filter(({ name }) => name !== "using" && isOffered(name))
    .map((own) => ({ ...own, description: HINTS[own.name] ?? own.description }));

const configure = (name, changes) => call("PATCH", indexPath(name), { body: stringify(changes) });

export function createIndex() {
  const properties = offered("NewIndex", (name) => name !== "exist_ok");
  const fields = fieldsFor(properties, { unset: "" });
  fields.element.onchange = ({ target: { form } }) => {
    const kept = { keep_vectors: form.elements.keep_vectors.value };
    for (const name of UPKEEP) form.elements[name].disabled = keepsOnlyCodes(kept);
  };
  openForm({
    title: "New index",
    content: fields.element,
    action: "Create",
    async submit(signal) {
      const { name } = await post("v1/indexes", fields.values());
      if (!signal.aborted) location.hash = indexLink(name);
    },
  });
}

/** Of an index, or of one of its named vectors. Only what was changed is sent. */
export function changeSettings(subject) {
  const { name, using, dimension } = subject;
  const isOffered = (key) =>
    UPKEEP.includes(key) ? dimension && !keepsOnlyCodes(subject) : !using;
  const options = { unset: "unchanged", initial: subject };
  const fields = fieldsFor(offered("IndexChanges", isOffered), options);
  openForm({
    title: `Settings of ${titleOf(subject)}`,
    content: fields.element,
    action: "Save",
    async submit() {
      const changes = fields.changes();
      if (Object.keys(changes).length) await configure(name, { ...changes, using });
    },
  });
}

const askForSamples = (index) =>
  openForm({
    title: `Train ${index.name}`,
    content: h(
      "p",
      "This index keeps only codes, so it cannot learn from its rows. Upload samples, and then " +
        "train it. The new model will encode the rows that are added from then on.",
    ),
    action: "Upload samples",
    submit: () => upload(index, "samples"),
  });

export function train(vector) {
  if (needsSamples(vector)) return askForSamples(vector);
  const { name, using, samples, count } = vector;
  const fields = fieldsFor(offered("TrainingRequest", () => true));
  const source = samples ? counted(samples, "sample") : counted(count, "row");
  const warning =
    "This index keeps only codes: once a row has its code, its vector is gone for good.";
  openForm({
    title: `Train ${titleOf(vector)}`,
    content: [
      h("p.quiet", `Learns from its ${source}. Searches go on meanwhile.`),
      keepsOnlyCodes(vector) && h("p.warning", warning),
      fields.element,
    ],
    action: "Train",
    submit: () => post(`${indexPath(name)}/train`, { ...fields.values(), using }),
  });
}

export const saveModel = (vector) =>
  openForm({
    title: `Save the model of ${titleOf(vector)}`,
    content: h("p", "The file is a .npz archive of its rotation, centroids and codebooks."),
    action: "Save",
    async submit(signal) {
      save(await send("GET", `${indexPath(vector.name)}/model${usingQuery(vector)}`, { signal }));
    },
  });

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

export function deleteSamples(vector) {
  const later =
    keepsOnlyCodes(vector) && vector.model ? "need new samples" : "learn from the stored rows";
  openForm({
    title: `Delete ${counted(vector.samples, "sample")}`,
    content: h("p", vector.model && "The model stays. ", `Later trainings will ${later}.`),
    action: "Delete",
    look: "danger",
    submit: () => call("DELETE", `${indexPath(vector.name)}/samples${usingQuery(vector)}`),
  });
}

export function cancelJob({ id, index, using, kind, automatic }) {
  const returns = "Nearkin started it, and will start it again if the index still needs it.";
  const forGood =
    automatic && kind === "train" && choice("checkbox", "Also turn off automatic training", {});
  openForm({
    title: `Cancel this ${kind} job`,
    content: [
      h("p", `Its work so far is dropped, and ${index} stays as it was.`),
      automatic && h("p.warning", returns),
      forGood,
    ],
    action: "Cancel the job",
    look: "danger",
    async submit() {
      if (forGood?.control?.checked) await configure(index, { auto_train: false, using });
      await post(`v1/jobs/${id}/cancel`);
    },
  });
}
