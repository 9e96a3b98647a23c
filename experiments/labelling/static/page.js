// Navigation, and adapting again. The address holds the view and the run, so Back and reload work.
// A run that finishes changes nothing on screen until the user asks for it.

import { showAudit } from "./audit.js";
import { showClasses } from "./classes.js";
import { askQuestion, bindClick, createItems, fillSelect, getElement, runAction } from "./dom.js";
import { getGalleryScope, loadGallery, showGallery } from "./gallery.js";
import { endSession, startSession } from "./labeller.js";
import { fetchResponse, read, write } from "./server.js";

const POLL_INTERVAL_MS = 1000;
const VIEWS = { label: showQueue, review: showGallery, classes: showClasses, audit: showAudit };
let route, isShownRunFinished = true, pollTimer;

async function showQueue({ run }) {
  const scope = { run, mode: "label" }, session = startSession(scope);
  session.receiveState(await read("queue", scope));
}

function parseRoute(runs) {
  const [name, query] = location.hash.slice(1).split("?");
  const parameters = Object.fromEntries(new URLSearchParams(query));
  const run = parameters.run in runs ? Number(parameters.run) : runs.length - 1;
  const view = Object.hasOwn(VIEWS, name) ? name : runs[run].hasOpenAudit ? "audit" : "label";
  return { view, run, parameters };
}

async function showRoute() {
  const hash = location.hash;
  endSession();
  const { runs, progress, file } = await read("task");
  if (hash !== location.hash) return;
  route = parseRoute(runs);
  history.replaceState(null, "", `#${route.view}?${new URLSearchParams({ ...route.parameters, run: route.run })}`);
  getElement("run").textContent = runs[route.run].name;
  getElement("store-file").textContent = `Answers are saved in ${file}`;
  const options = runs.map(({ name, hasOpenAudit }, number) => [String(number), name + (hasOpenAudit ? " (audit open)" : "")]);
  fillSelect(getElement("run-choice"), options, String(route.run));
  getElement("run-choice").hidden = runs.length < 2;
  for (const view of Object.keys(VIEWS)) {
    Object.assign(getElement(`${view}-tab`), { href: `#${view}?run=${route.run}`, ariaCurrent: view === route.view ? "page" : null });
    if (view !== "label") getElement(`${view}-view`).hidden = view !== route.view;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (document.activeElement.matches("nav a")) document.activeElement.blur();
  await Promise.all([VIEWS[route.view](route), showDescription()]);
  showProgress(progress);
}

async function showDescription() {
  const { lines, isFinished } = await read("description", { run: route.run });
  const description = getElement("description");
  isShownRunFinished = isFinished;
  description.hidden = !lines.length || route.view === "audit";
  description.firstChild.textContent = lines.slice(0, 2).join(" ");
  getElement("messages").replaceChildren(...createItems(lines.slice(2)));
}

function showProgress({ isRunning, message, latestRun, isLatestFinished }) {
  const hasNewLabels = isLatestFinished && (latestRun > route.run || !isShownRunFinished);
  const text = message || (hasNewLabels ? "A newer run has finished." : isRunning ? "Fine-tuning. You can label meanwhile." : "");
  getElement("job").hidden = !text;
  getElement("job-message").textContent = text;
  getElement("progress").hidden = !isRunning;
  getElement("show-latest").hidden = !hasNewLabels;
  getElement("adapt").disabled = isRunning || !isLatestFinished;
  clearTimeout(pollTimer);
  if (isRunning) pollTimer = setTimeout(pollProgress, POLL_INTERVAL_MS);
}

async function pollProgress() {
  try {
    showProgress(await (await fetchResponse("progress")).json());
  } catch (error) {
    getElement("job-message").textContent = error.message;
    getElement("progress").hidden = true;
  }
}

bindClick(getElement("adapt"), async () => {
  const { runs } = await read("task");
  const question = "This run's audit is unfinished, and a new run needs its own. You can still finish this one later, from the list of runs.";
  if (runs.at(-1).hasOpenAudit && (await askQuestion(question, ["Adapt again"])) < 0) return;
  showProgress(await write("adapt", {}));
});
bindClick(getElement("show-latest"), () => (location.hash = route.view === "review" ? "#review" : "#label"));
for (const button of document.querySelectorAll("[data-revert]")) {
  bindClick(button, async () => {
    const isGallery = route.view === "review";
    await write(button.dataset.revert, isGallery ? getGalleryScope() : { run: route.run });
    await (isGallery ? loadGallery() : showClasses());
  });
}
getElement("run-choice").onchange = (event) => (location.hash = `#${route.view}?run=${event.target.value}`);
window.onhashchange = () => runAction(showRoute);
runAction(showRoute);
