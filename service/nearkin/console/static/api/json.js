// JSON that keeps 64-bit integers, which JavaScript's numbers would round.

function keepDigits(_, value, { source }) {
  const isRounded = !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return isRounded ? JSON.rawJSON(source) : value;
}

export const parse = (text) => JSON.parse(text, keepDigits);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
