// Renaming, merging and removing classes, and the history of all edits.

import { askQuestion, askText, bindClick, createElement, createItems, formatCount, getElement } from "./dom.js";
import { createEditId, read, write } from "./server.js";

const ACTION_PREFIXES = { edit: "", undo: "Undone: ", redo: "Redone: " };
let scope;

export async function showClasses(route = scope) {
  scope = { run: route.run };
  const [{ classes, answerCount }, { records }] = await Promise.all([read("queue", scope), read("history", scope)]);
  getElement("count").textContent = `${answerCount} labelled`;
  getElement("class-rows").replaceChildren(...classes.map((entry) => createRow(entry, classes.map(({ name }) => name))));
  const lines = records.map(([time, action, text]) => `${new Date(time).toLocaleString()}: ${ACTION_PREFIXES[action]}${text}`);
  getElement("history").replaceChildren(...createItems(lines));
}

function createRow(entry, names) {
  const createButton = (text, action) => bindClick(createElement("button", { ariaLabel: `${text} ${entry.name}` }, [text]), action);
  const buttons = [createButton("Rename or merge", () => renameClass(entry, names)), createButton("Remove", () => removeClass(entry))];
  return createElement("tr", {}, [
    createElement("th", { scope: "row" }, [entry.name]),
    createElement("td", {}, entry.examples.map((src) => createElement("img", { src, alt: "", loading: "lazy" }))),
    createElement("td", {}, [createElement("a", { href: `#review?${new URLSearchParams({ ...scope, label: entry.name, filter: "answered" })}` }, [entry.answerCount])]),
    createElement("td", {}, entry.name === "unknown" ? [] : buttons),
  ]);
}

async function saveRename(name, newName) {
  await write("rename", { ...scope, id: createEditId(), label: name, new_label: newName });
  await showClasses();
}

async function renameClass({ name }, names) {
  const newName = await askText(`Rename “${name}” to:`, "Rename", name, names);
  if (!newName || newName === name) return;
  const { name: resolved } = await read("name", { ...scope, label: newName });
  const isMerge = resolved !== name && names.includes(resolved);
  if (isMerge && (await askQuestion(`Merge “${name}” into “${resolved}”? You can undo this.`, ["Merge"])) < 0) return;
  await saveRename(name, newName);
}

async function removeClass({ name, answerCount, hasSource }) {
  const source = hasSource ? " Later runs leave out its source images." : "";
  const question = `Remove “${name}”? This clears ${formatCount(answerCount, "answer")}.${source} You can undo this.`;
  if ((await askQuestion(question, ["Remove"])) === 0) await saveRename(name, "");
}
