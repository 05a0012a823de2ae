import { changeIndex, deleteIndex, deleteSamples, train } from "./actions.js";
import { get, indexPath } from "../api/api.js";
import { h } from "../ui/dom.js";
import { bytes, count, counted, moment, percent } from "../ui/format.js";
import { isActive, jobsTable, loadJobs } from "./jobs.js";
import { live } from "../ui/live.js";
import { button, empty } from "../ui/parts.js";
import { report } from "./report.js";
import { compression, indexHeading, vectorBytes } from "./summary.js";
import { upload } from "./upload.js";

const RECENT_JOBS = 5;

const tile = (name, value, ...notes) =>
  h("div.card.tile", h("dt", name), h("dd.value", value), h("dd.quiet", notes));

function rowsTile(index) {
  const { model, unindexed, samples } = index;
  const coded = unindexed ? `${count(unindexed)} await their codes` : "all with codes";
  const removal = button("Delete samples", () => deleteSamples(index), "link");
  const uploaded = samples > 0 && h("div", `${counted(samples, "sample")} · `, removal);
  return tile("Rows", count(index.count), model ? coded : "searched exactly", uploaded);
}

function sizeTile(index) {
  const kept = index.keep_vectors === "none" ? "codes only" : `${index.keep_vectors} vectors`;
  return tile("Size on disk", bytes(index.bytes), `keeps ${kept}`);
}

function compressionTile(index) {
  if (!index.model) return tile("Compression", "–", "not trained yet");
  const sizes = `${count(vectorBytes(index))} bytes to a code of ${index.model.code_bytes}`;
  return tile("Compression", compression(index), sizes);
}

function recallTile({ model, target_recall, live_recall: audit }) {
  if (!model) return tile("Recall@10", "–", "searches are exact");
  if (model.recall === null) return tile("Recall@10", "–", "not measured on these rows");
  const target = target_recall ? `target ${percent(target_recall)} · ` : "";
  const audited = audit && h("div", `${percent(audit.recall)} on live queries, at k = ${audit.k}`);
  const evidence = `${target}${count(model.recall_queries)} test queries`;
  return tile("Recall@10", percent(model.recall), evidence, audited);
}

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
  return empty("Not trained yet", h("p", advice));
}

function upkeepError({ kind, message, retry_at }) {
  const when = retry_at ? ["at ", moment(retry_at)] : "now";
  const what = `The last ${kind} job did not succeed (${message}), and is retried `;
  return h("p.problem", { "data-key": "error", role: "alert" }, what, when, ".");
}

function section(key, title, content) {
  return h("section.stack", { "data-key": key }, title && h("h2", title), content);
}

function render([index, jobs]) {
  // Until something else is asked of the index, a failed import or training stays at the top.
  const lastAsked = jobs.find((job) => !job.automatic);
  const isNews = (job) => isActive(job) || (job === lastAsked && job.state === "failed");
  const [news, past] = [jobs.filter(isNews), jobs.filter((job) => !isNews(job))];
  const actions = [
    button("Upload", () => upload(index), "primary"),
    button("Train", () => train(index)),
    button("Settings", () => changeIndex(index)),
    button("Delete", () => deleteIndex(index)),
  ];
  return [
    indexHeading(index, "Overview", actions),
    index.last_error && upkeepError(index.last_error),
    h(
      "dl.tiles",
      [rowsTile, sizeTile, compressionTile, recallTile].map((make) => make(index)),
    ),
    news.length > 0 && section("news", null, jobsTable("Current jobs", news)),
    index.model
      ? section("report", "Training report", report(index))
      : !news.length && nextStep(index),
    past.length > 0 && section("past", "Recent jobs", jobsTable("Recent jobs", past)),
  ];
}

export const overviewPage = ({ name, signal }) =>
  live({
    load: () =>
      Promise.all([get(indexPath(name), signal), loadJobs({ index: name }, RECENT_JOBS, signal)]),
    render,
    isBusy: ([index, jobs]) => index.pending_jobs > 0 || jobs.some(isActive),
    signal,
  });
