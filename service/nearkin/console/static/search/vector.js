// Reads a vector as people paste one.

import { parseObject } from "../api/json.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const BASE64 = /^[a-z\d+/]+={0,2}$/i;
const CALL = /^\s*[\w.]+\(\s*(\[.*\])[^[\]]*$/s; // array([...], dtype=float32), or tensor([...])
const SCALAR = /\b(?:np|numpy)\.\w+\(([^()[\]]*)\)/g; // np.float32(0.5)

const valuesOf = (text) =>
  text
    .replace(SCALAR, "$1")
    .replace(CALL, "$1")
    .replace(/^[\s[("]+|[\s\])",]+$/g, "")
    .split(/\s*,\s*|\s+/);

const isNumber = (value) => NUMBER.test(value) && Number.isFinite(+value);

export const looksLikeVector = (text) => valuesOf(text).filter(isNumber).length > 1;

/** Numbers as JSON, Python, pgvector or a spreadsheet writes them; base64; or a sparse vector. */
export function readVector(text) {
  if (/^\s*{\s*"/.test(text)) return parseObject(text, "The sparse vector");
  const values = valuesOf(text);
  const wrong = values.findIndex((value) => !isNumber(value));
  if (wrong < 0) return values.map(Number);
  if (values.length === 1 && BASE64.test(values[0])) return values[0];
  if (values.includes("...")) {
    throw new Error(
      'This vector was printed with "..." in place of most of its values. ' +
        "Paste what print(vector.tolist()) gives.",
    );
  }
  if (values[wrong].endsWith("]")) throw new Error("These are several vectors. Paste one of them.");
  const shown = values[wrong].slice(0, 40);
  throw new Error(`Value ${wrong + 1} of the vector is "${shown}", which is not a number.`);
}
