// Puts the server's messages, which speak of the API's options and routes, in the console's terms.

import { sentence } from "./format.js";

const REWORDINGS = [
  [/, or send exist_ok .*/, ""],
  [/; create it with POST .*/, "; it may have been deleted"],
  [/leave id_column= empty/g, "tick “Number the rows”"],
];

// What a message quotes from a user is passed over.
const QUOTED = String.raw`\B'(?:[^'\\]|\\.)*'\B|\B"(?:[^"\\]|\\.)*"\B`;
const NAMED = String.raw`(\b[Ss]et )?\b([a-z]+(?:_[a-z]+)*)\b(=NAME\b|=)?`;
const OPTION = new RegExp(`${QUOTED}|${NAMED}`, "g");

/** The message, with each of the options in `names` called by its label in a form. */
export function inConsoleTerms(message, names = []) {
  function labelled(whole, set = "", name, assignment, at, text) {
    // A name that is also a plain word, such as "header", counts only where it is set or is blamed.
    const isBlamed = at === 0 && /^(:| is | applies )/.test(text.slice(whole.length));
    if (!names.includes(name) || !(set || assignment || isBlamed || name.includes("_")))
      return whole;
    const label = `${set}“${sentence(name)}”`;
    if (assignment !== "=") return label;
    return set ? `${label} to ` : `${label} set to `;
  }
  const reworded = REWORDINGS.reduce((text, [from, to]) => text.replace(from, to), message);
  return reworded.replace(OPTION, labelled);
}
