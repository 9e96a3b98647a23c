// One image at a time, for the queue and for the audit.
// An answer shows the next image at once, and is saved behind it. So each key applies to the image on screen.

import { Chooser } from "./chooser.js";
import { bindClick, getElement, runAction, showError } from "./dom.js";
import { confirmClassName, createEditId, read, write } from "./server.js";
import { changeZoom, isImageMissing, showGrid, showImage } from "./viewer.js";

const INPUT_PAUSE_MS = 700; // After a failed save has put an image back on screen.
const chooser = new Chooser((label) => bufferedKeys || session.answer(label));
let session = null;
let bufferedKeys = null; // Keys that arrive while the server decides what is shown next.

class Session {
  items = [];
  classes = [];
  undoStack = []; // Of this session's own answers and skips.
  answeredIndices = new Set();
  selected = null; // The grid's selected items, while it is open.
  isEnabled = true;
  resumeTime = 0;

  // `scope` has the run and the mode. `onState` gets the server's state after every change.
  constructor(scope, onState) {
    Object.assign(this, { scope, onState });
  }

  // The image on screen stays, and later ones are appended.
  receiveState(state) {
    if (session !== this) return;
    const wasEmpty = !this.items.length, knownIndices = new Set(this.items.map(({ index }) => index));
    this.items.push(...state.items.filter(({ index }) => !knownIndices.has(index) && !this.answeredIndices.has(index)));
    chooser.classes = this.classes = state.classes;
    getElement("count").textContent = `${state.answerCount} ${this.scope.mode === "audit" ? "audited" : "labelled"}`;
    this.onState(state, this);
    if (wasEmpty) this.render();
  }

  setEnabled(isEnabled) {
    if (this.isEnabled === isEnabled) return;
    this.isEnabled = isEnabled;
    this.render();
  }

  render() {
    if (session !== this) return;
    this.selected = null;
    getElement("work").hidden = !(this.isEnabled && this.items.length);
    getElement("empty").hidden = !this.isEnabled || this.items.length > 0;
    for (const key of ["Enter", "g"]) document.querySelector(`[data-key="${key}"]`).hidden = this.scope.mode === "audit";
    if (!this.items.length) return;
    if (getElement("work").contains(document.activeElement) && !document.activeElement.dataset.key) document.activeElement.blur();
    showImage(this.scope.run, this.items);
    chooser.show(this.classes, this.items[0].suggestions);
  }

  reopenItems(items) {
    const indices = new Set(items.map(({ index }) => index));
    for (const index of indices) this.answeredIndices.delete(index);
    this.items = [...items, ...this.items.filter(({ index }) => !indices.has(index))];
    this.render();
  }

  async answer(label) {
    const items = this.selected ? [...this.selected] : this.items.slice(0, 1);
    if (!items.length || performance.now() < this.resumeTime) return;
    if (!this.selected && isImageMissing()) throw new Error("This image cannot be shown, so it cannot be labelled. Skip it.");
    const isNew = !this.classes.some(({ name }) => name === label);
    if (isNew) {
      return holdKeys(async () => {
        const name = await confirmClassName(this.scope, label, () => (bufferedKeys = []));
        if (name && !this.classes.some((entry) => entry.name === name)) this.classes.push({ name, examples: [] });
        if (name) this.saveAnswer(items, name, true);
      });
    }
    this.saveAnswer(items, label, false);
  }

  async saveAnswer(items, label, isNew) {
    const edit = { id: createEditId(), items };
    for (const { index } of items) this.answeredIndices.add(index);
    this.items = this.items.filter(({ index }) => !this.answeredIndices.has(index));
    this.undoStack.push(edit);
    this.render();
    const previous = Object.fromEntries(items.map(({ index }) => [index, ""]));
    try {
      this.receiveState(await write("answers", { ...this.scope, id: edit.id, previous, label, is_new: isNew }));
    } catch (error) {
      showError(`Not saved: ${items[0].path}. ${error.message}`);
      this.undoStack = this.undoStack.filter((other) => other !== edit);
      if (error.isConflict) return;
      this.resumeTime = performance.now() + INPUT_PAUSE_MS;
      this.reopenItems(items);
    }
  }

  async undo() {
    const edit = this.undoStack.pop();
    if (!edit) return this.revertOnServer("undo");
    this.reopenItems(edit.items);
    if (edit.id) this.receiveState(await write("undo", { ...this.scope, id: edit.id }));
  }

  revertOnServer(action) {
    return holdKeys(async () => {
      const state = await write(action, this.scope);
      Object.assign(this, { items: [...state.reopened], undoStack: [], answeredIndices: new Set() });
      this.receiveState(state);
      this.render();
      getElement("note").textContent = `${action === "undo" ? "Undone" : "Redone"}: ${state.description}.`;
    });
  }

  skip() {
    this.undoStack.push({ items: this.items.slice(0, 1) });
    this.items.push(this.items.shift());
    this.render();
  }

  toggleGrid() {
    if (this.selected || this.scope.mode === "audit") return this.render();
    return holdKeys(async () => {
      const [item] = this.items, { items } = await read("similar", { ...this.scope, index: item.index });
      this.selected = new Set([item, ...items.map((other) => ({ ...other, suggestions: item.suggestions }))]);
      showGrid(this.scope.run, [...this.selected], this.selected);
    });
  }

  cancel() {
    if (document.activeElement === chooser.search) chooser.closeSearch();
    else this.render();
  }
}

export function startSession(scope, onState = () => {}) {
  session = new Session(scope, onState);
  getElement("work").hidden = true;
  return session;
}

export function endSession() {
  session = null;
  getElement("work").hidden = getElement("empty").hidden = true;
}

async function holdKeys(action) {
  bufferedKeys ??= [];
  try {
    await action();
  } finally {
    const keys = bufferedKeys ?? [];
    bufferedKeys = null;
    for (const key of keys) replayKey(key);
  }
}

function replayKey(key) {
  if (bufferedKeys) return bufferedKeys.push(key);
  const isTyping = document.activeElement === chooser.search;
  const command = findCommand(key, isTyping);
  if (command) return runAction(command);
  if (!isTyping) return;
  chooser.search.value = key === "Backspace" ? chooser.search.value.slice(0, -1) : chooser.search.value + (key.length === 1 ? key : "");
  chooser.update();
}

const TYPING_COMMANDS = {
  Enter: () => chooser.choose(),
  Escape: () => session.cancel(),
  ArrowDown: () => chooser.moveHighlight(1),
  ArrowUp: () => chooser.moveHighlight(-1),
};
const HISTORY_COMMANDS = {
  z: () => session.undo(),
  y: () => session.revertOnServer("redo"),
};
const ITEM_COMMANDS = {
  ...TYPING_COMMANDS,
  ...HISTORY_COMMANDS,
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((number) => [number, () => chooser.choose(number - 1)])),
  "/": () => chooser.openSearch(false),
  n: () => chooser.openSearch(true),
  u: () => session.answer(session.classes.find(({ name }) => name.toLowerCase() === "unknown").name),
  s: () => session.skip(),
  g: () => session.toggleGrid(),
  ArrowLeft: () => session.undo(),
  ArrowRight: () => session.skip(),
  "+": () => changeZoom(2),
  "=": () => changeZoom(2),
  "-": () => changeZoom(0.5),
};

function findCommand(key, isTyping) {
  if (!session) return undefined;
  const commands = getElement("work").hidden ? HISTORY_COMMANDS : isTyping ? TYPING_COMMANDS : ITEM_COMMANDS;
  return commands[key.length === 1 ? key.toLowerCase() : key];
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event, isTyping = target === chooser.search;
  if (!session || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || key === "Tab") return;
  if (target.closest("dialog") || (target.matches("input, select") && !isTyping)) return;
  if (["Enter", " "].includes(key) && target.matches("button, a, summary")) return event.repeat && event.preventDefault();
  const command = findCommand(key, isTyping);
  if (command || bufferedKeys) event.preventDefault();
  if (event.repeat && !["ArrowDown", "ArrowUp"].includes(key)) return;
  if (bufferedKeys) bufferedKeys.push(key);
  else if (command) runAction(command);
});

for (const button of document.querySelectorAll("[data-key]")) bindClick(button, () => replayKey(button.dataset.key));
