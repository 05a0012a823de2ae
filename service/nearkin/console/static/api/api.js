// Calls the service. Paths are relative, so that the console also works behind a proxy's prefix.

import { parse } from "./json.js";
import { askForKey, authorization } from "./key.js";

export const indexPath = (name) => `v1/indexes/${encodeURIComponent(name)}`;

// Unlike fetch, XMLHttpRequest reports an upload's progress.
function sendOnce(method, path, { body, signal, onProgress }, credentials) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, path);
    if (credentials) request.setRequestHeader("Authorization", credentials);
    if (body) {
      const type = body instanceof Blob ? "application/octet-stream" : "application/json";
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
  for (;;) {
    const credentials = authorization();
    const answer = await sendOnce(method, path, options, credentials);
    if (answer.status !== 401) return answer;
    if (credentials === authorization()) await askForKey();
  }
}

export const isJson = (answer) => answer.getResponseHeader("Content-Type") === "application/json";

/** `body` is JSON text or a file. A refusal is thrown, with the server's message. */
export async function call(method, path, options) {
  const answer = await send(method, path, options);
  const document = isJson(answer) && answer.responseText ? parse(answer.responseText) : null;
  if (answer.status < 300) return document;
  throw new Error(document?.error?.message ?? `The server answered with status ${answer.status}.`);
}

export const get = (path, signal) => call("GET", path, { signal });
export const post = (path, fields) => call("POST", path, { body: JSON.stringify(fields) });
