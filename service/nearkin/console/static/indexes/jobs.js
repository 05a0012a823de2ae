import { cancelJob } from "./actions.js";
import { get } from "../api/api.js";
import { h } from "../ui/dom.js";
import { count, duration, figure, moment, words } from "../ui/format.js";
import { live } from "../ui/live.js";
import { badge, button, empty, heading, table } from "../ui/parts.js";
import { indexLink } from "./summary.js";

const LATEST = 100;

export const isActive = (job) => job.state === "queued" || job.state === "running";

/** The latest jobs, and every active one, however many short jobs have come after it. */
export async function loadJobs(choice, limit, signal) {
  const list = (more) => get(`v1/jobs?${new URLSearchParams({ ...choice, ...more })}`, signal);
  const lists = await Promise.all([{ state: "queued" }, { state: "running" }, { limit }].map(list));
  const jobs = new Map(lists.flatMap(({ jobs }) => jobs.map((job) => [job.id, job])));
  return [...jobs.values()].sort((a, b) => new Date(b.created_at) - new Date(a.created_at));
}

function result(fields) {
  const known = Object.entries(fields).filter(([, value]) => value !== null);
  const brief = known
    .filter(([, value]) => typeof value !== "object")
    .map(([name, value]) => {
      if (typeof value !== "number") return `${words(name)}: ${value}`;
      return `${words(name)}: ${Number.isInteger(value) ? count(value) : figure(value)}`;
    });
  const line = brief.join(" · ");
  if (brief.length === known.length) return h("span.quiet", line);
  return h("details", h("summary.quiet", line), h("pre", JSON.stringify(fields, null, 2)));
}

function outcome(job) {
  if (isActive(job)) {
    const bar = h("progress", { value: job.progress, "aria-label": `${job.kind} of ${job.index}` });
    const cancel = button("Cancel", () => cancelJob(job), "small");
    return h("div.measure", bar, `${Math.floor(100 * job.progress)}%`, cancel);
  }
  return job.error ? h("span.failure", job.error) : job.result && result(job.result);
}

const took = ({ started_at, finished_at }) =>
  started_at && finished_at && duration((new Date(finished_at) - new Date(started_at)) / 1000);

const INDEX = {
  title: "Index",
  cell: (job) => h("a.name", { href: indexLink(job.index) }, job.index),
};
const COLUMNS = [
  { title: "Job", cell: (job) => [job.kind, job.automatic && h("span.quiet", " automatic")] },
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
  heading("Jobs", `Every job in progress, and the latest ${LATEST}`),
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
