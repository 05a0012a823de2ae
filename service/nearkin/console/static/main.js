// Shows the page that the address names. The route is in the fragment, which no server sees.

import { h } from "./ui/dom.js";
import { indexesPage } from "./indexes/indexes.js";
import { jobsPage } from "./indexes/jobs.js";
import { namespacesPage } from "./indexes/namespaces.js";
import { keysPage } from "./keys/keys.js";
import { overviewPage } from "./indexes/overview.js";
import { empty, problem } from "./ui/parts.js";
import { referencePage } from "./reference/reference.js";
import { loadSchema } from "./api/schema.js";
import { searchPage } from "./search/search.js";

// A page takes `{name, signal}` and returns its content. The signal aborts when it is left.
const PAGES = [
  [/^\/indexes$/, "Indexes", indexesPage],
  [/^\/indexes\/(\w[\w.-]*)$/, "Overview", overviewPage],
  [/^\/indexes\/(\w[\w.-]*)\/search$/, "Search", searchPage],
  [/^\/indexes\/(\w[\w.-]*)\/namespaces$/, "Namespaces", namespacesPage],
  [/^\/jobs$/, "Jobs", jobsPage],
  [/^\/keys$/, "Keys", keysPage],
  [/^\/reference$/, "API reference", referencePage],
  [/^/, "Not found", () => empty("There is no such page", h("a", { href: "#" }, "All indexes"))],
];

const main = document.querySelector("main");
let shown = null;

async function show() {
  const path = location.hash.slice(1).split("?")[0].replace(/\/$/, "") || "/indexes";
  if (path === shown?.path) return; // what follows the "?" is the page's own business
  if (shown) main.focus();
  shown?.leaving.abort();
  shown = { path, leaving: new AbortController() };
  const { signal } = shown.leaving;

  const [pattern, title, page] = PAGES.find(([pattern]) => pattern.test(path));
  const name = path.match(pattern)[1];
  document.title = [name, title, "Nearkin"].filter(Boolean).join(" · ");
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = `#${path}`.startsWith(link.hash) ? "page" : null;
  }
  main.replaceChildren();
  let content;
  try {
    await loadSchema();
    signal.throwIfAborted();
    content = await page({ name, signal });
  } catch (error) {
    content = problem(error);
  }
  if (!signal.aborted) main.replaceChildren(h("div.stack", content));
}

addEventListener("hashchange", show);
show();
