import { get, indexPath } from "../api/api.js";
import { stringify } from "../api/json.js";
import { closeForms } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, count, counted, moment, percent, targetText } from "../ui/format.js";
import { live } from "../ui/live.js";
import { button, empty, facts } from "../ui/parts.js";
import { changeSettings, deleteIndex, deleteSamples, saveModel, train } from "./actions.js";
import { isActive, jobsTable, loadJobs } from "./jobs.js";
import { report } from "./report.js";
import { compression, indexHeading, vectorBytes } from "./summary.js";
import { upload } from "./upload.js";
import { denseVectors, keepsOnlyCodes } from "./vectors.js";

const RECENT_JOBS = 5;

const tile = (name, value, ...notes) =>
  h("div.card.tile", h("dt", name), h("dd.value", value), h("dd.quiet", notes));

function rowsTile(vector) {
  const { model, unindexed, samples, dimension } = vector;
  const coded = unindexed ? `${count(unindexed)} await their codes` : "all with codes";
  const removal = button("Delete samples", () => deleteSamples(vector), "link");
  const uploaded = samples > 0 && h("div", `${counted(samples, "sample")} · `, removal);
  const state = model ? coded : dimension && "searched exactly";
  return tile("Rows", count(vector.count), state, uploaded);
}

function sizeTile(index) {
  const kept = keepsOnlyCodes(index) ? "codes only" : `${index.keep_vectors} vectors`;
  const hasSamples = denseVectors(index).some(({ samples }) => samples);
  const notes = [index.dimension && `keeps ${kept}`, hasSamples && "includes the samples"];
  return tile("Size on disk", bytes(index.bytes), notes.filter(Boolean).join(" · "));
}

function compressionTile(vector) {
  if (!vector.model) return tile("Compression", "–", "not trained yet");
  const sizes = `${count(vectorBytes(vector))} bytes to a code of ${vector.model.code_bytes}`;
  return tile("Compression", compression(vector), sizes);
}

function recallTile({ model, target_recall, live_recall: audit }) {
  if (!model) return tile("Recall@10", "–", "searches are exact");
  if (model.recall === null) return tile("Recall@10", "–", "not measured on these rows");
  const target = target_recall ? `target ${targetText(target_recall)} · ` : "";
  const audited = audit && h("div", `${percent(audit.recall)} on live queries, at k = ${audit.k}`);
  const evidence = `${target}${count(model.recall_queries)} test queries`;
  return tile("Recall@10", percent(model.recall), evidence, audited);
}

const tiles = (subject, makers) =>
  h(
    "dl.tiles",
    makers.map((make) => make(subject)),
  );

const section = (key, title, content, ...actions) =>
  h(
    "section.stack",
    { "data-key": key },
    title && h("header.heading", h("h2", title), h("div.actions", actions)),
    content,
  );

const saveButton = (vector) =>
  vector.model && button("Save model", () => saveModel(vector), "small");

const namedVector = (vector) =>
  section(
    `vector ${vector.using}`,
    `Vector ${vector.using}`,
    [
      tiles(vector, [rowsTile, compressionTile, recallTile]),
      vector.model && h("details.report", h("summary", "Training report"), report(vector)),
    ],
    button("Train", () => train(vector), "small"),
    button("Settings", () => changeSettings(vector), "small"),
    saveButton(vector),
  );

function nextStep(index) {
  if (!index.count && !index.samples) {
    return empty(
      "Nothing here yet",
      h("p", "Upload a file of embeddings, or add rows by the API."),
    );
  }
  const advice = index.auto_train
    ? "Searches are exact. The index trains itself once it is large enough, or you can train it now."
    : "Searches are exact until you train it.";
  return index.dimension && empty("Not trained yet", h("p", advice));
}

function upkeepError({ kind, state, message, retry_at }) {
  const when = retry_at ? `at ${moment(retry_at)}` : "now";
  if (state === "failed") {
    const what = `The last ${kind} job did not succeed (${message}), and is retried ${when}.`;
    return h("p.problem", { "data-key": "error", role: "alert" }, what);
  }
  const what = `The last ${kind} job was cancelled. The index still needs one, so it starts ${when}.`;
  const remedy = kind === "train" && " To prevent that, turn off “Auto train” in Settings.";
  return h("p.warning", { "data-key": "cancelled", role: "status" }, what, remedy);
}

function notes({ metadata }) {
  const shown = (value) => (typeof value === "string" ? value : stringify(value));
  const pairs = Object.entries(metadata).map(([name, value]) => [name, shown(value)]);
  return pairs.length > 0 && section("metadata", "Metadata", h("div.card.notes", facts(pairs)));
}

function render([index, jobs]) {
  // Until something else is asked of the index, a failed import or training stays at the top.
  const lastAsked = jobs.find((job) => !job.automatic);
  const isNews = (job) => isActive(job) || (job === lastAsked && job.state === "failed");
  const [news, past] = [jobs.filter(isNews), jobs.filter((job) => !isNews(job))];
  const actions = [
    button("Upload", () => upload(index), "primary"),
    index.dimension && button("Train", () => train(index)),
    button("Settings", () => changeSettings(index)),
    button("Delete", () => deleteIndex(index)),
  ];
  const named = denseVectors(index).filter(({ using }) => using);
  return [
    indexHeading(index, "Overview", actions),
    index.last_error && upkeepError(index.last_error),
    tiles(index, [rowsTile, sizeTile, ...(index.dimension ? [compressionTile, recallTile] : [])]),
    news.length > 0 && section("news", null, jobsTable("Current jobs", news)),
    notes(index),
    index.model
      ? section("report", "Training report", report(index), saveButton(index))
      : !news.length && nextStep(index),
    named.map(namedVector),
    past.length > 0 && section("past", "Recent jobs", jobsTable("Recent jobs", past)),
  ];
}

export const overviewPage = ({ name, signal }) =>
  live({
    load: () =>
      Promise.all([get(indexPath(name), signal), loadJobs({ index: name }, RECENT_JOBS, signal)]),
    render,
    isBusy: ([index, jobs]) => (index.pending_jobs > 0 && !index.last_error) || jobs.some(isActive),
    onGone: closeForms,
    signal,
  });
