// Requests. They are sent one at a time, in order, whatever the latency.

import { askQuestion, getElement } from "./dom.js";

const RESTART_ADVICE = "Start reshift label again, and open the address that it prints. Your saved answers are kept.";
let lastRequest = Promise.resolve();
let pendingWriteCount = 0;

export const getImageUrl = (size, run, index) => `image/${size}/${run}/${index}`;
export const createEditId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

export async function fetchResponse(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error(`The server does not answer. ${RESTART_ADVICE}`);
  });
  if (response.ok) return response;
  if (response.status === 403) throw new Error("The server has restarted, so this address has expired. Open the one that it printed last.");
  const { error } = await response.json().catch(() => ({ error: `The server failed with status ${response.status}. ${RESTART_ADVICE}` }));
  throw Object.assign(new Error(error), { isConflict: response.status === 409 });
}

function enqueueRequest(path, options) {
  const request = lastRequest.then(() => fetchResponse(path, options));
  lastRequest = request.catch(() => {});
  return request;
}

export async function read(path, parameters = {}) {
  return (await enqueueRequest(`${path}?${new URLSearchParams(parameters)}`)).json();
}

export async function post(path, body) {
  getElement("saving").hidden = !++pendingWriteCount;
  try {
    return await enqueueRequest(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  } finally {
    getElement("saving").hidden = !--pendingWriteCount;
  }
}

export const write = async (path, body) => (await post(path, body)).json();

// Resolves to the name to store, or to "" if the user cancels.
export async function confirmClassName(scope, label, onQuestion = () => {}) {
  const { name, similar } = await read("name", { ...scope, label });
  if (!similar) return name;
  onQuestion();
  const choice = await askQuestion(`“${name}” is close to the class “${similar}”. Is it a typing error?`, [`Use ${similar}`, `Create ${name}`]);
  return [similar, name][choice] ?? "";
}

window.onbeforeunload = (event) => {
  if (pendingWriteCount) event.preventDefault();
};
