// The page's behaviour. It moves to the next image only after the server has stored an answer.

import * as view from "./view.js";
const { getElement } = view;

const MAX_CHOICE_COUNT = 40, PRELOAD_COUNT = 4, POLL_INTERVAL_MS = 700;
const search = getElement("search");
let mode = location.hash === "#audit" ? "audit" : "label";
let state, choices, preloaded, group = null, isBusy = false, isPolling = false, isAddingClass = false;
let undoStack = [];

async function callServer(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify({ run: state.run, mode, ...body }) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Start `reshift label` again, and open its new address.");
  });
  const result = await response.json().catch(() => ({ error: `The server answered with status ${response.status}.` }));
  if (response.status === 409) await loadState();
  if (!response.ok) throw new Error(result.error);
  return result;
}

// Input during a request is dropped, since it was meant for an image that is about to change.
async function runExclusively(action, errorPrefix = "") {
  if (isBusy) return;
  isBusy = true;
  try {
    view.showError("");
    await action();
  } catch (error) {
    view.showError(errorPrefix + error.message);
  } finally {
    isBusy = false;
  }
}

async function loadState() {
  state = await callServer(`state/${mode}`);
  undoStack = [];
  showItem();
  if (state.progress.isRunning) pollProgress();
}

function showItem() {
  group = null;
  closeSearch();
  view.renderHeader(state, mode);
  if (!state.items.length) return;
  view.renderImages(state, group);
  preloaded = state.items.slice(1, 1 + PRELOAD_COUNT).map(({ index }) => Object.assign(new Image(), { src: view.getImageUrl(state, index, "large") }));
}

function updateChoices() {
  const query = search.value.trim(), needle = query.toLowerCase();
  const suggestions = query ? [] : (state.items[0]?.suggestions ?? []);
  const matches = state.classes.filter((name) => name.toLowerCase().includes(needle));
  const getRank = (name) => (name.toLowerCase() === needle ? 0 : name.toLowerCase().startsWith(needle) ? 1 : 2);
  choices = [...new Set([...suggestions, ...matches.sort((a, b) => getRank(a) - getRank(b))])].slice(0, MAX_CHOICE_COUNT);
  const isNew = query && !matches.some((name) => getRank(name) === 0);
  const hasDefault = query ? isAddingClass || choices.length > 0 : !isAddingClass && suggestions.length > 0;
  if (isNew) choices.splice(isAddingClass ? 0 : choices.length, 0, query);
  view.renderChoices(state, choices, hasDefault, saveLabel);
  return hasDefault;
}

function openSearch(isForNewClass) {
  isAddingClass = isForNewClass;
  search.placeholder = isForNewClass ? "Name of the new class" : "Search classes";
  search.focus();
  updateChoices();
}

function closeSearch() {
  Object.assign(search, { value: "", placeholder: "Search classes" });
  isAddingClass = false;
  document.activeElement.blur();
  updateChoices();
}

function saveLabel(label) {
  runExclusively(async () => {
    const indices = group ? [...group.keys()].filter((index) => group.get(index)) : [state.items[0].index];
    if (!indices.length) return;
    const { labels: [stored] } = await callServer("answers", { answers: indices.map((index) => ({ index, label, previous: "" })) });
    undoStack.push({ indices, label: stored, items: state.items });
    if (!state.classes.includes(stored)) state.classes.push(stored);
    const isOpen = (index) => !indices.includes(index);
    state.items = state.items.filter((item) => isOpen(item.index)).map((item) => ({ ...item, similar: item.similar.filter(isOpen) }));
    state.answerCount += indices.length;
    if (!state.items.length) state = await callServer(`state/${mode}`);
    showItem();
  }, "Not saved. ");
}

async function undoAnswer() {
  if (!undoStack.length) return;
  const { indices, label, items } = undoStack.at(-1);
  if (indices.length) await callServer("answers", { answers: indices.map((index) => ({ index, label: "", previous: label })) });
  undoStack.pop();
  Object.assign(state, { items, answerCount: state.answerCount - indices.length });
  showItem();
}

function skipItem() {
  undoStack.push({ indices: [], items: state.items });
  state.items = [...state.items.slice(1), state.items[0]];
  showItem();
}

function toggleGrid() {
  const [{ index, similar }] = state.items;
  group = group || mode === "audit" ? null : new Map([index, ...similar].map((member) => [member, true]));
  view.renderImages(state, group);
}

async function pollProgress() {
  if (isPolling) return;
  isPolling = getElement("adapt").disabled = true;
  try {
    let progress;
    while ((progress = await callServer("progress")).isRunning || isBusy) {
      view.showMessages([progress.message ?? "Finishing"], progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    }
    await runExclusively(loadState);
    view.showMessages(progress.changes);
  } catch (error) {
    view.showError(error.message);
  } finally {
    isPolling = getElement("adapt").disabled = false;
  }
}

const ITEM_COMMANDS = {
  Enter: () => updateChoices() && saveLabel(choices[0]),
  "/": () => openSearch(false),
  n: () => openSearch(true),
  u: () => saveLabel("unknown"),
  s: skipItem,
  g: toggleGrid,
  "+": () => view.changeZoom(2),
  "=": () => view.changeZoom(2),
  "-": () => view.changeZoom(0.5),
};

function findCommand(key) {
  if (key === "z") return () => runExclusively(undoAnswer, "Not undone. ");
  if (!state?.items.length) return undefined;
  return /^[1-9]$/.test(key) && key <= choices.length ? () => saveLabel(choices[key - 1]) : ITEM_COMMANDS[key];
}

document.onkeydown = (event) => {
  if (event.key === "Escape") return closeSearch();
  const isTyping = event.target.tagName === "INPUT" && !(event.target === search && event.key === "Enter");
  const isPressingButton = event.key === "Enter" && event.target.tagName === "BUTTON";
  if (isTyping || isPressingButton || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const command = findCommand(event.key.length === 1 ? event.key.toLowerCase() : event.key);
  if (command) event.preventDefault();
  if (command && !isBusy && !event.repeat) command();
};

function bindButton(button, action) {
  button.onclick = () => {
    button.blur();
    action();
  };
}

for (const button of document.querySelectorAll("[data-key]")) bindButton(button, () => isBusy || findCommand(button.dataset.key)?.());
for (const name of ["label", "audit"]) {
  bindButton(getElement(`${name}-tab`), () => runExclusively(async () => {
    const next = await callServer(`state/${name}`);
    [state, mode, undoStack, location.hash] = [next, name, [], name];
    view.showMessages([]);
    showItem();
  }));
}
bindButton(getElement("adapt"), () => runExclusively(() => callServer("adapt", {}).then(() => void pollProgress())));
bindButton(getElement("draw"), () => runExclusively(async () => {
  const size = getElement("size").valueAsNumber;
  if (!(size > state.sampleSize)) throw new Error(`Enter a sample size above ${state.sampleSize}.`);
  await callServer("audit", { size });
  await loadState();
}));
bindButton(getElement("evaluate"), () => runExclusively(async () => {
  view.showMessages((await callServer("audit", { min_precision: getElement("precision").valueAsNumber })).lines);
}));
search.oninput = updateChoices;
view.listenForZoom();
runExclusively(loadState);
