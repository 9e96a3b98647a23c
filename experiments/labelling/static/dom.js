// Elements, messages and questions. Names from the user's files reach the page only as text.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createItems(lines, className = "") {
  return lines.map((line) => createElement("li", { className }, [line]));
}

export function createImage(src, alt, properties = {}) {
  const image = createElement("img", { src, alt, draggable: false, ...properties });
  image.onerror = () => (image.alt = "The file is missing, or has changed since the run.");
  return image;
}

// `options` are pairs of a value and its text. The selection is kept if it still exists.
export function fillSelect(select, options, value = select.value) {
  select.replaceChildren(...options.map(([optionValue, text]) => new Option(text, optionValue)));
  if (options.some(([optionValue]) => optionValue === value)) select.value = value;
}

export const formatPercent = (fraction) => `${Math.floor(1000 * fraction + 1e-6) / 10}%`;
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function showError(message) {
  Object.assign(getElement("error"), { textContent: message, hidden: !message });
}

// The second click of a double click would act on whatever the first one put in its place.
export function bindClick(element, action) {
  element.onclick = (event) => {
    if (event.detail > 1) return;
    if (event.detail) element.blur(); // So that Enter accepts a class, and repeats no button.
    runAction(action);
  };
  return element;
}

export function bindSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    runAction(action);
  };
}

export async function runAction(action) {
  showError("");
  try {
    await action();
  } catch (error) {
    showError(error.message);
  }
}

// Resolves to the index of the chosen button, or to -1 on Cancel. With `text` there is an input.
export function askQuestion(question, buttons, text = null) {
  const dialog = getElement("question");
  getElement("question-text").textContent = question;
  Object.assign(getElement("question-input"), { hidden: text === null, value: text ?? "" }).select();
  const elements = [...buttons, "Cancel"].map((caption, index) =>
    createElement("button", { value: index < buttons.length ? index : "", className: index ? "" : "primary" }, [caption]),
  );
  getElement("question-buttons").replaceChildren(...elements);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? Number(dialog.returnValue) : -1)));
}

export async function askText(question, button, text, suggestions = []) {
  getElement("class-names").replaceChildren(...suggestions.map((name) => new Option(name)));
  const choice = await askQuestion(question, [button], text);
  return choice < 0 ? "" : getElement("question-input").value.trim();
}
