// JSON that keeps the digits of large numbers, such as 64-bit integers, which JavaScript rounds.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;

// On its way through JSON's own functions, a large number is a string that starts with this.
const MARK = `${crypto.getRandomValues(new Uint32Array(4)).join("")}:`;
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");

/** A number that is written as it was read. Arithmetic sees its nearest double. */
class LargeNumber extends Number {
  #text;

  constructor(text) {
    super(text);
    this.#text = text;
  }

  toString() {
    return this.#text;
  }

  toJSON() {
    return MARK + this.#text;
  }
}

const mark = (token) => (Math.abs(token) > Number.MAX_SAFE_INTEGER ? `"${MARK}${token}"` : token);

const revive = (_, value) =>
  typeof value === "string" && value.startsWith(MARK)
    ? new LargeNumber(value.slice(MARK.length))
    : value;

export function parse(text) {
  const plain = JSON.parse(text); // so that an error is about the text as it was given
  const marked = text.replace(STRING_OR_NUMBER, mark);
  return marked === text ? plain : JSON.parse(marked, revive);
}

export const stringify = (value, indent) =>
  JSON.stringify(value, null, indent).replace(MARKED, "$1");

export const isObject = (value) =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Parses what a user typed. `what` names it in the error. */
export function parseObject(text, what) {
  let value;
  try {
    value = text.trim() ? parse(text) : {};
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${error.message}`);
  }
  if (!isObject(value)) throw new Error(`${what} must be a JSON object, in braces.`);
  return value;
}

/** The merge patch that turns one object into another. */
export function mergePatch(from, to) {
  const removed = Object.keys(from).filter((key) => !Object.hasOwn(to, key));
  const changed = Object.entries(to).flatMap(([key, value]) => {
    if (!Object.hasOwn(from, key)) return [[key, value]];
    if (stringify(from[key]) === stringify(value)) return [];
    return [[key, isObject(from[key]) && isObject(value) ? mergePatch(from[key], value) : value]];
  });
  return Object.fromEntries([...removed.map((key) => [key, null]), ...changed]);
}
