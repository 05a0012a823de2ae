// The playground's answers: the hits of a search or, with no query, the rows to pick one from; and
// a field's values.

import { call } from "../api/api.js";
import { stringify } from "../api/json.js";
import { h } from "../ui/dom.js";
import { count, counted, figure, readTarget } from "../ui/format.js";
import { authorization } from "../api/key.js";
import { badge, button, copyable, empty, problem, table } from "../ui/parts.js";
import { body, curl, order, stages, target } from "./query.js";
import { chip, gist, rowsTable, shortened } from "./rows.js";
import { looksLikeVector } from "./vector.js";

const PAGE_ROWS = 25;
const WHY_MORE_CODES =
  "A scan reads whole lists, so it passes rows that do not match, and may meet a row more than once.";

// It can take the focus, which would otherwise stay on a link to some other row.
const card = (key, ...content) =>
  h("section.card.results", { "data-key": key, tabindex: -1 }, content);

const summary = (title, detail, ...more) =>
  h("header", h("div", { role: "status" }, h("h2", title), h("div.quiet", detail)), more);

const nothing = (filter) =>
  filter?.trim() ? empty("No row matches this filter") : empty("This namespace has no rows yet");

// A blank field is left out, so that a key which is bound to a namespace gets that one.
const within = ({ namespace }) => ({ namespace: namespace || undefined });

function work(explain) {
  const steps = [
    `${figure(explain.milliseconds)} ms`,
    explain.rows_scanned && `${counted(explain.rows_scanned, "code")} scanned`,
    explain.rows_reranked && `${count(explain.rows_reranked)} reranked`,
    explain.rows_scored_exactly && `${count(explain.rows_scored_exactly)} scored exactly`,
    explain.postings_scored && `${counted(explain.postings_scored, "posting")} scored`,
  ];
  const surplus = explain.rows_scanned > explain.rows_matching && h("div", WHY_MORE_CODES);
  return [steps.filter(Boolean).join(" · "), surplus];
}

// Fixed decimals line up, and hide the hair's breadth that rounding puts between a row and itself.
function aligned(number, largest) {
  if (largest && (largest < 0.01 || largest >= 1e6)) return number && number.toExponential(2);
  return number.toFixed(largest < 100 ? 4 : 1).replace(/^-(?=[0.]+$)/, "");
}

function verdict(hits, truth) {
  const ids = new Set(hits.map(({ id }) => id));
  const found = truth.filter(({ id }) => ids.has(id)).length;
  const look = found === truth.length ? "succeeded" : "running";
  return badge(`${found} of the true ${truth.length}`, look);
}

async function fetchRow(indexPath, { id, namespace }, signal) {
  const options = { body: body({ ids: [id], namespace, include_vector: false }), signal };
  return (await call("POST", `${indexPath}/vectors/fetch`, options)).items[0];
}

/** The hits or, for a query that seems to be of the other kind, an offer to search by it as that. */
export async function hits(indexPath, asked, links, signal) {
  const offer = (message, label, by) =>
    h(
      "div.stack",
      problem({ message }),
      h(
        "div",
        button(label, () => links.search({ by })),
      ),
    );
  try {
    return await searchHits(indexPath, asked, links, signal);
  } catch (error) {
    const { by, query = "" } = asked;
    if (by === "id" && /\bid\b/.test(error.message) && looksLikeVector(query)) {
      const message = "No row has this id, which looks like a vector.";
      return offer(message, "Search by it as a vector", "vector");
    }
    if (by === "vector" && /\bvector\b/.test(error.message) && /^[^\s,[]{1,200}$/.test(query)) {
      return offer(error.message, "Search by it as an id", "id");
    }
    throw error;
  }
}

async function searchHits(indexPath, asked, links, signal) {
  const path = `${indexPath}/search`;
  const search = (fields) => call("POST", path, { body: body(fields, asked.filter), signal });
  const query = { ...target(asked), ...within(asked), k: +asked.k, ...stages(asked) };
  const fields = { ...query, target_recall: asked.recall ? readTarget(asked.recall) : undefined };
  const { hits, explain } = await search({ ...fields, explain: true });
  if (!hits.length && query.after) {
    return card("hits", summary("No more hits", "", h("div.actions", links.pager(asked, null))));
  }
  if (!hits.length && query.group_by && explain.rows_matching) {
    return empty(`No row here has a value in the field ${query.group_by}`);
  }
  if (!hits.length && query.text && explain.rows_matching) return empty("No row has these words");
  if (!hits.length) return nothing(asked.filter);

  const truth = asked.check && (await search({ ...query, exact: true })).hits;
  const origin = query.id && (await fetchRow(indexPath, query, signal));
  const [rank, rankTitle] = "score" in hits[0] ? ["score", "Score"] : ["distance", "Distance"];
  const largest = Math.max(...hits.map((hit) => Math.abs(hit[rank])));
  const first = { title: rankTitle, cell: (hit) => aligned(hit[rank], largest), look: "number" };
  const group = { title: "Group", cell: (hit) => shortened(String(hit.group)), look: "wrapped" };
  const isInOrder = !query.group_by && !query.diversity;
  const kind = !isInOrder ? "chosen" : query.after ? "more" : rank === "score" ? "best" : "nearest";
  const among = counted(explain.rows_matching, asked.filter?.trim() ? "matching row" : "row");
  const title = `${count(hits.length)} ${kind} of ${among}`;
  const { id, distance, score } = hits.at(-1);
  const next = isInOrder && hits.length === query.k && stringify({ distance, score, id });
  const actions = h("div.actions", truth && verdict(hits, truth), links.pager(asked, next));
  const command = curl(path, body(fields, asked.filter), authorization());
  return card(
    "hits",
    summary(title, work(explain), actions),
    origin && gist(origin) && h("div.origin", h("span.quiet", "Near"), gist(origin)),
    rowsTable("Hits", hits, links, query.group_by ? [group, first] : [first]),
    h("footer", h("details", h("summary", "As a curl command"), copyable(command))),
  );
}

const askOfRows = (indexPath, asked, signal) => (route, fields) =>
  call("POST", `${indexPath}/vectors/${route}`, {
    body: body({ ...fields, ...within(asked) }, asked.filter),
    signal,
  });

export async function facets(indexPath, asked, links, signal) {
  const field = asked.facet;
  const { values } = await askOfRows(indexPath, asked, signal)("facets", { field });
  if (!values.length) return empty(`No row here has a value in the field ${field}`);
  const columns = [
    { title: field, cell: ({ value }) => chip(field, value, links.narrow), look: "values" },
    { title: "Rows", cell: (facet) => count(facet.count), look: "number" },
  ];
  return card(
    "values",
    summary("Commonest values", "Among all the rows that match; pick one to filter"),
    table("Values", columns, values),
  );
}

export async function rows(indexPath, asked, links, signal) {
  const { filter, cursor } = asked;
  const ask = askOfRows(indexPath, asked, signal);
  const [page, total] = await Promise.all([
    ask("list", { limit: PAGE_ROWS, cursor, order_by: order(asked) }),
    ask("count", {}),
  ]);
  if (!total.count) return nothing(filter);
  const hint = `Pick ${links.pick ? "an id to search by it, or " : ""}a value to filter`;
  return card(
    "rows",
    summary(counted(total.count, "row"), hint, links.pager(asked, page.cursor)),
    rowsTable("Rows", page.items, links),
  );
}
