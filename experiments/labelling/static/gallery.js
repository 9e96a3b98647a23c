// The review gallery, and the dialog that explains one image's label.

import { askText, bindClick, bindSubmit, createElement, createImage, createItems, fillSelect, formatCount, formatPercent, getElement } from "./dom.js";
import { confirmClassName, createEditId, getImageUrl, read, write } from "./server.js";

const DEFAULT_FILTERS = { label: "", filter: "all", min_confidence: "0", max_confidence: "1", is_descending: "false" };
const NEW_CLASS = "\n"; // No class name has a line break.
const form = getElement("filters");
const selected = new Set();
let parameters, scope, cells = [], classes = [], anchorPosition = 0;

export async function showGallery(route) {
  scope = { run: route.run, mode: route.parameters.mode ?? "label" };
  parameters = { ...DEFAULT_FILTERS, ...route.parameters, ...scope };
  for (const element of form.querySelectorAll(".model-only")) element.hidden = scope.mode === "audit";
  await loadGallery();
  document.querySelector("main").scrollTop = 0;
}

export const getGalleryScope = () => scope;
const formatHash = (changes) => `#review?${new URLSearchParams({ ...parameters, ...changes })}`;

export async function loadGallery() {
  const gallery = await read("gallery", parameters);
  ({ cells, classes } = gallery);
  const names = classes.map((name) => [name, name]);
  fillSelect(form.elements.label, [["", "any"], ...names]);
  for (const name of Object.keys(DEFAULT_FILTERS)) form.elements[name].value = parameters[name];
  for (const id of ["relabel-class", "details-class"]) fillSelect(getElement(id), [["", "choose a class"], ...names, [NEW_CLASS, "a new class…"]]);
  selected.clear();
  getElement("gallery").replaceChildren(...cells.map(createCell));
  const subject = formatCount(gallery.imageCount, scope.mode === "audit" ? "audit answer" : "image");
  const hidden = gallery.hiddenCount ? ` ${formatCount(gallery.hiddenCount, "image")} of the open audit are hidden.` : "";
  getElement("gallery-status").textContent = `${subject}. Page ${gallery.page + 1} of ${gallery.pageCount}.${hidden}`;
  Object.assign(getElement("previous-page"), { hidden: !gallery.page, href: formatHash({ page: gallery.page - 1 }) });
  Object.assign(getElement("next-page"), { hidden: gallery.page + 1 >= gallery.pageCount, href: formatHash({ page: gallery.page + 1 }) });
  renderSelection();
}

function describeCell(cell) {
  if (cell.answer) return "your answer";
  const parts = [cell.isFlagged ? "flagged" : `confidence ${formatPercent(cell.confidence)}`];
  if (cell.earlierLabel) parts.push(`was ${cell.earlierLabel}`);
  return parts.join(", ");
}

function createCell(cell, position) {
  const image = createImage(getImageUrl("small", scope.run, cell.index), "", { loading: "lazy" });
  const button = createElement("button", { ariaLabel: `Open ${cell.path}`, title: cell.path }, [image]);
  const name = cell.answer || cell.label;
  const checkbox = createElement("input", { type: "checkbox", ariaLabel: `Select ${cell.path}: ${name}, ${describeCell(cell)}` });
  checkbox.onclick = (event) => {
    const [first, last] = event.shiftKey ? [anchorPosition, position].sort((a, b) => a - b) : [position, position];
    for (const other of cells.slice(first, last + 1)) selected[checkbox.checked ? "add" : "delete"](other);
    anchorPosition = position;
    renderSelection();
  };
  button.onclick = () => showDetails(cell, position);
  const label = createElement("label", {}, [checkbox, " ", name, createElement("small", {}, [describeCell(cell)])]);
  return createElement("li", {}, [button, label]);
}

function renderSelection() {
  for (const [position, checkbox] of getElement("gallery").querySelectorAll("input").entries()) checkbox.checked = selected.has(cells[position]);
  getElement("selection-count").textContent = `Label ${selected.size} selected as`;
  getElement("select-all").textContent = selected.size ? "Select none" : "Select this page";
  getElement("relabel").disabled = !selected.size;
  getElement("clear-answers").disabled = ![...selected].some((cell) => cell.answer);
}

async function saveAnswers(targets, label, isNew = false) {
  const previous = Object.fromEntries(targets.map((cell) => [cell.index, cell.answer]));
  selected.clear(); // So that a second click saves nothing.
  renderSelection();
  try {
    const { answerCount } = await write("answers", { ...scope, id: createEditId(), previous, label, is_new: isNew });
    if (scope.mode === "label") getElement("count").textContent = `${answerCount} labelled`;
  } finally {
    await loadGallery();
  }
}

async function relabelCells(targets, choice) {
  if (!targets.length) return;
  if (!choice) throw new Error("Choose a class first.");
  if (choice !== NEW_CLASS) return saveAnswers(targets, choice);
  const typed = await askText("The name of the new class:", "Create", "");
  const name = typed && (await confirmClassName(scope, typed));
  if (name) await saveAnswers(targets, name, true);
}

async function showDetails(cell, position) {
  const dialog = getElement("details");
  getElement("details-title").textContent = cell.path;
  getElement("details-image").replaceWith(createImage(getImageUrl("large", scope.run, cell.index), cell.path, { id: "details-image" }));
  getElement("details-label").textContent = `${cell.answer || cell.label}: ${describeCell(cell)}.`;
  getElement("details-class").value = cell.answer || cell.label;
  getElement("explanation").hidden = scope.mode === "audit";
  for (const id of ["top-classes", "neighbours", "image-history"]) getElement(id).replaceChildren();
  bindSubmit(getElement("details-form"), async () => {
    dialog.close();
    await relabelCells([cell], getElement("details-class").value);
    getElement("gallery").querySelectorAll("button")[position]?.focus();
  });
  dialog.showModal();
  const details = await read("details", { ...scope, index: cell.index });
  if (getElement("details-title").textContent !== cell.path) return;
  getElement("top-classes").replaceChildren(...createItems(details.topClasses.map(([name, value]) => `${name}: ${formatPercent(value)}`)));
  const neighbours = details.neighbours.map(({ url, label, origin }) => createElement("li", {}, [createImage(url, ""), `${label} (${origin})`]));
  getElement("neighbours").replaceChildren(...(neighbours.length ? neighbours : createItems(["This run stored none. Adapt again to get them."])));
  const history = details.history.map(({ time, label }) => `${new Date(time).toLocaleString()}: ${label ? `you answered ${label}` : "answer cleared"}`);
  getElement("image-history").replaceChildren(...createItems(history));
}

function applyFilters() {
  const values = [...new FormData(form)].map(([name, value]) => [name, value || DEFAULT_FILTERS[name]]);
  if (form.reportValidity()) location.hash = formatHash({ ...Object.fromEntries(values), page: 0 });
}

form.onchange = applyFilters;
bindSubmit(form, applyFilters);
bindSubmit(getElement("relabel-form"), () => relabelCells([...selected], getElement("relabel-class").value));
bindClick(getElement("clear-answers"), () => saveAnswers([...selected].filter((cell) => cell.answer), ""));
bindClick(getElement("select-all"), () => {
  if (selected.size) selected.clear();
  else for (const cell of cells) selected.add(cell);
  renderSelection();
});
