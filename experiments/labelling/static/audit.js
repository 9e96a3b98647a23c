// The audit: its settings, its moving bound, and its result.

import { bindClick, bindSubmit, createElement, createItems, fillSelect, formatCount, formatPercent, getElement } from "./dom.js";
import { startSession } from "./labeller.js";
import { post, read, write } from "./server.js";

let scope, session, isContinuing, isPaused;

export async function showAudit(route) {
  scope = { run: route.run, mode: "audit" };
  getElement("audit-answers").href = `#review?run=${route.run}&mode=audit`;
  await loadAudit(read("queue", scope));
}

async function loadAudit(request) {
  isContinuing = isPaused = false;
  session = startSession(scope, renderAudit);
  const form = getElement("audit-form");
  form.hidden = true; // The response would overwrite what is typed meanwhile.
  const state = await request;
  form.hidden = false;
  const names = state.modelClasses.map((name) => [name, `only the class ${name}`]);
  fillSelect(getElement("audit-class"), [["", "all labels"], ...names], state.className ?? "");
  getElement("precision").value = state.precision;
  session.receiveState(state);
}

function renderAudit(state) {
  const { status, summary } = state, isRunning = status === "running";
  const showsResult = Boolean(summary) && (isPaused || !(isRunning || isContinuing));
  const wasHidden = getElement("audit-result").hidden;
  session.setEnabled(Boolean(status) && !showsResult);
  getElement("audit-intro").hidden = Boolean(status);
  getElement("audit-result").hidden = !showsResult;
  getElement("publish").hidden = !status || showsResult || !state.answerCount;
  getElement("audit-answers").hidden = !state.answerCount;
  Object.assign(getElement("start-audit"), { textContent: status ? "Apply" : "Start the audit", className: status ? "" : "primary" });
  getElement("audit-progress").textContent = status && !showsResult ? describeProgress(state) : "";
  if (!showsResult) return;
  getElement("audit-headline").textContent = summary.headline;
  getElement("guarantee").textContent = summary.guarantee;
  getElement("audit-details").replaceChildren(...createItems(summary.details), ...createItems(summary.warnings, "warning"));
  getElement("audit-advice").textContent = `Next: ${summary.advice}`;
  getElement("download").hidden = !summary.certifiedCount;
  Object.assign(getElement("continue-audit"), { hidden: !state.items.length, textContent: isRunning ? "Continue the audit" : "Label more images anyway" });
  const rows = summary.rows.map(([name, ...cells]) =>
    createElement("tr", {}, [createElement("th", { scope: "row" }, [name]), ...cells.map((cell) => createElement("td", {}, [cell]))]),
  );
  getElement("class-metrics").replaceChildren(...rows);
  if (wasHidden) getElement("audit-headline").focus();
}

function describeProgress({ status, bound, goalCount, precision, remainingCount, skippedCount, summary }) {
  if (status !== "running") return summary.guarantee;
  const skipped = skippedCount ? ` ${formatCount(skippedCount, "skipped image")} count as errors until you answer them.` : "";
  return `The ${goalCount.toLocaleString("en")} most confident labels are at least ${formatPercent(bound)} correct, and the goal is ${formatPercent(precision)}. About ${formatCount(remainingCount || skippedCount, "more answer")} to go.${skipped}`;
}

bindSubmit(getElement("audit-form"), async () => {
  const state = await write("audit", { ...scope, precision: getElement("precision").valueAsNumber, label: getElement("audit-class").value });
  document.activeElement.blur();
  await loadAudit(state);
});
bindClick(getElement("publish"), async () => {
  const state = await write("publish", scope);
  isPaused = true;
  session.receiveState(state);
});
bindClick(getElement("continue-audit"), async () => {
  [isContinuing, isPaused] = [true, false];
  session.receiveState(await read("queue", scope));
});
bindClick(getElement("download"), async () => {
  const url = URL.createObjectURL(await (await post("certified", scope)).blob());
  createElement("a", { href: url, download: "certified.csv" }).click();
});
