import { cancelJob } from "./actions.js";
import { get } from "../api/api.js";
import { stringify } from "../api/json.js";
import { h } from "../ui/dom.js";
import { count, duration, figure, moment, words } from "../ui/format.js";
import { live } from "../ui/live.js";
import { badge, button, empty, heading, table } from "../ui/parts.js";
import { indexLink } from "./summary.js";
import { uploadRefusal } from "./upload.js";

const LATEST = 100;

export const isActive = (job) => job.state === "queued" || job.state === "running";

/** Every active job, and the latest of those that were asked for and of the automatic ones. */
export async function loadJobs(choice, limit, signal) {
  const list = (more) => get(`v1/jobs?${new URLSearchParams({ ...choice, ...more })}`, signal);
  const latest = [false, true].map((automatic) => ({ automatic, limit }));
  const lists = await Promise.all([{ state: "queued" }, { state: "running" }, ...latest].map(list));
  const jobs = new Map(lists.flatMap(({ jobs }) => jobs.map((job) => [job.id, job])));
  return [...jobs.values()].sort((a, b) => new Date(b.created_at) - new Date(a.created_at));
}

/** A value of a job's result in a few words, or null if it has no such form. */
function brief(value) {
  if (typeof value === "number") return Number.isInteger(value) ? count(value) : figure(value);
  if (typeof value !== "object") return String(value);
  const isNames = Array.isArray(value) && value.every((one) => typeof one === "string");
  return isNames ? value.join(", ") || "none" : null;
}

function result(fields, filename) {
  const known = Object.entries(fields).filter(([, value]) => value !== null);
  const briefs = known.flatMap(([name, value]) =>
    brief(value) === null ? [] : `${words(name)}: ${brief(value)}`,
  );
  const line = [filename, ...briefs].filter(Boolean).join(" · ");
  if (briefs.length === known.length) return h("span.quiet", line);
  return h("details", h("summary.quiet", line || "Result"), h("pre", stringify(fields, 2)));
}

function outcome(job) {
  if (isActive(job)) {
    const bar = h("progress", { value: job.progress, "aria-label": `${job.kind} of ${job.index}` });
    const cancel = button("Cancel", () => cancelJob(job), "small");
    return h("div.measure", bar, `${Math.floor(100 * job.progress)}%`, cancel);
  }
  if (!job.error) return job.result && result(job.result, job.filename);
  const isRefusedFile = job.kind === "import" && job.state === "failed";
  return h("span.failure", isRefusedFile ? uploadRefusal(job.filename, job.error) : job.error);
}

const kind = ({ kind, using, automatic }) => [
  kind,
  automatic && h("span.quiet", " automatic"),
  using && h("div.quiet.names", `of ${using}`),
];

const took = ({ started_at, finished_at }) =>
  started_at && finished_at && duration((new Date(finished_at) - new Date(started_at)) / 1000);

const INDEX = {
  title: "Index",
  cell: ({ index, index_deleted }) =>
    index_deleted
      ? h("span.quiet.names", `${index} (deleted)`)
      : h("a.name", { href: indexLink(index) }, index),
};
const COLUMNS = [
  { title: "Job", cell: kind },
  { title: "State", cell: (job) => badge(job.state, job.state) },
  { title: "Progress or result", cell: outcome, look: "wide" },
  { title: "Created", cell: (job) => moment(job.created_at) },
  { title: "Took", cell: took, look: "number" },
];

export const jobsTable = (label, jobs, first = []) =>
  h(
    "div.card",
    table(label, [...first, ...COLUMNS], jobs, (job) => job.id),
  );

export const jobsPage = ({ signal }) => [
  heading("Jobs", `Those in progress, the latest ${LATEST} asked for, and as many automatic ones`),
  live({
    load: () => loadJobs({}, LATEST, signal),
    render: (jobs) =>
      jobs.length
        ? jobsTable("Jobs", jobs, [INDEX])
        : empty("No jobs yet", h("p", "Imports, trainings and upkeep appear here as they run.")),
    isBusy: (jobs) => jobs.some(isActive),
    signal,
  }),
];
