// The search playground. What is asked lives in the address, so Back, reload and links all work.

import { get, indexPath } from "../api/api.js";
import { indexHeading, indexLink } from "../indexes/summary.js";
import { h, patch } from "../ui/dom.js";
import { pager } from "../ui/pager.js";
import { problem } from "../ui/parts.js";
import { defaultsFor, fillIn, searchForm } from "./form.js";
import { narrowed } from "./query.js";
import { facets, hits, rows } from "./results.js";

/** Scrolls to an answer whose top is out of view. */
function reveal(answer) {
  const { top } = answer.getBoundingClientRect();
  if (top < 0 || top > 0.75 * innerHeight) answer.scrollIntoView();
}

export async function searchPage({ name, signal }) {
  const index = await get(indexPath(name), signal);
  const [page, defaults] = [indexLink(name, "/search"), defaultsFor(index)];
  const output = h("div.stack");
  const form = searchForm(index, (event) => {
    event.preventDefault();
    search();
  });
  let running = null;

  const typed = () => Object.fromEntries(new FormData(form));
  const readAddress = () => ({
    ...defaults,
    ...Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, ""))),
  });

  function address(asked) {
    const chosen = Object.entries(asked).filter(([key, value]) => value && value !== defaults[key]);
    return `${page}?${new URLSearchParams(chosen)}`;
  }

  /** The history keeps the cursors that led to the page. A link to one brings only its own. */
  const trailOf = ({ cursor }) => (cursor ? (history.state?.trail ?? [cursor]) : []);

  async function go(asked, trail = []) {
    const to = address({ ...asked, cursor: trail.at(-1) });
    if (to !== location.hash) history.pushState({ trail }, "", to);
    if (await run()) reveal(output.lastChild);
  }

  /** Searches for what is in the form, after these changes to it. */
  function search(changes = {}) {
    fillIn(form, { ...typed(), ...changes });
    return go(typed());
  }

  const byRow = (id) => ({ by: "id", query: id, words: "" });
  const links = {
    search,
    linkTo: (id) => address({ ...readAddress(), ...byRow(id), cursor: "" }),
    pick:
      form.elements.query &&
      (async (id) => {
        await search(byRow(id));
        output.lastChild.focus({ preventScroll: true });
      }),
    narrow(field, value) {
      try {
        search({ filter: narrowed(typed().filter, field, value) });
      } catch {
        search(); // which says what is wrong with the filter that was typed
      }
    },
    // The pages are those of what is shown, whatever has been typed since.
    pager: (asked, next) => pager(trailOf(asked), next, (trail) => go(asked, trail)),
  };

  /** Shows the answer to the address. Returns false if a later search took over. */
  async function run() {
    running?.abort();
    const mine = (running = new AbortController());
    const asked = readAddress();
    output.ariaBusy = "true";
    const answer = asked.query || asked.words ? hits : rows;
    const answers = asked.facet ? [facets, answer] : [answer];
    const content = await Promise.all(
      answers.map((each) => each(indexPath(name), asked, links, mine.signal).catch(problem)),
    );
    if (mine.signal.aborted) return false;
    patch(output, content);
    output.ariaBusy = null;
    return true;
  }

  function followAddress() {
    if (location.hash.split("?")[0] !== page) return;
    fillIn(form, readAddress());
    run();
  }

  addEventListener("hashchange", followAddress, { signal });
  followAddress();
  return [indexHeading(index, "Search"), h("div.playground", form, output)];
}
