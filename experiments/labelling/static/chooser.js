// The list of classes beside an image, with its search field.

import { bindClick, createElement, getElement } from "./dom.js";

const MAX_CHOICE_COUNT = 40;
const SEPARATORS = /[\s_-]+/;
const [EXACT, PREFIX, WORD_PREFIX, SUBSTRING, NO_MATCH] = [0, 1, 2, 3, 4];
const splitWords = (text) => text.normalize("NFKC").toLowerCase().split(SEPARATORS);

function rankMatch(name, query) {
  const words = splitWords(name), needle = splitWords(query).join(""), joined = words.join("");
  if (joined === needle) return EXACT;
  if (joined.startsWith(needle)) return PREFIX;
  if (words.some((_, index) => words.slice(index).join("").startsWith(needle))) return WORD_PREFIX;
  return joined.includes(needle) ? SUBSTRING : NO_MATCH;
}

export class Chooser {
  search = getElement("search");
  classes = [];
  suggestions = [];
  choices = [];
  highlighted = -1;
  isAdding = false;

  constructor(onChoose) {
    this.onChoose = onChoose;
    this.search.oninput = () => this.update();
  }

  show(classes, suggestions) {
    Object.assign(this, { classes, suggestions });
    this.closeSearch();
  }

  openSearch(isAdding) {
    this.isAdding = isAdding;
    this.search.placeholder = isAdding ? "Name of the new class" : "Search classes";
    this.search.focus();
    this.update();
  }

  closeSearch() {
    Object.assign(this.search, { value: "", placeholder: "Search classes" }).blur();
    this.isAdding = false;
    this.update();
  }

  // A match inside a word is listed, but Enter alone never takes it.
  update() {
    const query = this.search.value.trim(), names = this.classes.map(({ name }) => name);
    const ranks = new Map(names.map((name) => [name, query ? rankMatch(name, query) : PREFIX]));
    const matches = names.filter((name) => ranks.get(name) < NO_MATCH).sort((a, b) => ranks.get(a) - ranks.get(b) || (b === query) - (a === query));
    const suggestions = query || this.isAdding ? [] : this.suggestions.filter((name) => ranks.has(name));
    this.choices = [...new Set([...suggestions, ...matches])].slice(0, MAX_CHOICE_COUNT);
    const bestRank = ranks.get(matches[0]) ?? NO_MATCH;
    if (query && bestRank !== EXACT) this.choices.splice(this.isAdding ? 0 : this.choices.length, 0, query);
    const hasDefault = query ? this.isAdding || bestRank <= WORD_PREFIX : suggestions.length > 0;
    getElement("choices").replaceChildren(...this.choices.map((name, position) => this.createButton(name, position)));
    getElement("choices").scrollTop = 0;
    this.highlight(hasDefault ? 0 : -1);
  }

  createButton(name, position) {
    const known = this.classes.find((entry) => entry.name === name);
    const examples = (known?.examples ?? []).map((src) => createElement("img", { src, alt: "", loading: "lazy" }));
    const key = position < 9 && !this.search.value ? [createElement("kbd", {}, [position + 1])] : [];
    const caption = createElement("span", {}, [known ? name : `New class: ${name}`]);
    return bindClick(createElement("button", {}, [...key, caption, ...examples]), () => this.onChoose(name));
  }

  highlight(position) {
    this.highlighted = position;
    for (const [index, button] of [...getElement("choices").children].entries()) {
      button.classList.toggle("default", index === position);
      button.ariaCurrent = index === position ? "true" : null;
    }
  }

  moveHighlight(offset) {
    this.highlight(Math.min(Math.max(this.highlighted + offset, 0), this.choices.length - 1));
    const button = getElement("choices").children[this.highlighted];
    if (document.activeElement === this.search) button?.scrollIntoView({ block: "nearest" });
    else button?.focus(); // So that a screen reader names it.
  }

  choose(position = this.highlighted) {
    if (position in this.choices) return this.onChoose(this.choices[position]);
  }
}
