// Calls the service. Paths are relative, so that the console also works behind a proxy's prefix.

import { parse, stringify } from "./json.js";
import { askForKey, authorization } from "./key.js";

export const indexPath = (name) => `v1/indexes/${encodeURIComponent(name)}`;

/** An answer whose status is an error, with the server's message. */
class Refusal extends Error {
  constructor(status, message = `The server answered with status ${status}.`) {
    super(message);
    this.status = status;
  }
}

// Firefox notices no change, and sends a file with the length that it had when it was chosen. Only
// reading it to its end shows the length that it has now.
async function checkUnchanged(file, signal) {
  let size = 0;
  const counter = new WritableStream({ write: (chunk) => void (size += chunk.length) });
  const reading = file.stream().pipeTo(counter, { signal });
  const isSame = await reading.then(() => size === file.size).catch(() => false);
  signal?.throwIfAborted();
  if (!isSame)
    throw new Error("The file has changed or moved since you chose it. Choose it again.");
}

// Unlike fetch, XMLHttpRequest reports an upload's progress.
function sendOnce(method, path, { body, signal, onProgress }, credentials) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, path);
    request.responseType = "arraybuffer";
    if (credentials) request.setRequestHeader("Authorization", credentials);
    if (body) {
      const type = body instanceof File ? "application/octet-stream" : "application/json";
      request.setRequestHeader("Content-Type", type);
    }
    request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / (total || 1));
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Error("The server cannot be reached."));
    request.onabort = () => reject(signal?.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    request.send(body);
  });
}

/** The answer, whatever its status, once the server has had the key that it asks for. */
export async function send(method, path, options = {}) {
  const { body, signal } = options;
  const checkFile = () => body instanceof File && checkUnchanged(body, signal);
  for (;;) {
    await checkFile();
    const credentials = authorization();
    const answer = await sendOnce(method, path, options, credentials).catch(async (error) => {
      await checkFile();
      throw error;
    });
    if (answer.status !== 401) return answer;
    if (credentials === authorization()) await askForKey();
  }
}

export const textOf = (answer) => new TextDecoder().decode(answer.response);

/** The answer's JSON, or null if it has none. */
export function jsonOf(answer) {
  const isJson = answer.getResponseHeader("Content-Type") === "application/json";
  return isJson && answer.response?.byteLength ? parse(textOf(answer)) : null;
}

function accepted(answer) {
  if (answer.status < 300) return answer;
  throw new Refusal(answer.status, jsonOf(answer)?.error?.message);
}

/** `body` is JSON text or a file. Throws a `Refusal`, or returns the answer's JSON. */
export const call = async (method, path, options) =>
  jsonOf(accepted(await send(method, path, options)));

export const get = (path, signal) => call("GET", path, { signal });
export const post = (path, fields) => call("POST", path, { body: fields && stringify(fields) });

/** Has the browser save an answer, under the name that the server gives it. */
export function save(answer) {
  const href = URL.createObjectURL(new Blob([accepted(answer).response]));
  const download = answer.getResponseHeader("Content-Disposition").match(/filename="(.*)"/)[1];
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
