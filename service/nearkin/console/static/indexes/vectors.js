// An index's dense vectors. Each has its own settings, samples and model.

/** Each as the index would be if it were the only one, with its name as `using` if it has one. */
export function denseVectors(index) {
  const named = Object.entries(index.vectors)
    .filter(([, { sparse }]) => !sparse)
    .map(([using, own]) => ({ ...index, ...own, using }));
  return index.dimension ? [index, ...named] : named;
}

export const keepsOnlyCodes = (vector) => vector.keep_vectors === "none";

/** Once rows are codes alone, nothing can be learned from them. */
export const needsSamples = (vector) => keepsOnlyCodes(vector) && vector.model && !vector.samples;

export const titleOf = ({ name, using }) => (using ? `${using} of ${name}` : name);

/** The part of a URL that names it. */
export const usingQuery = ({ using }) => (using ? `?${new URLSearchParams({ using })}` : "");
