// Testing a draft on an answer, and saving it.

import { all, api, attempt, element, one, say } from "./common.js";
import { draft, form, isChanged, isSaved, loadDefaults, markField } from "./draft.js";

const trial = one("#trial");
const fields = trial.elements;
const [draftError, trialError, outcome] = [one("#draft-error"), one("#trial-error"), one("#outcome")];
const asText = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));
let reference = {}; // of the stored case
let loading = Promise.resolve();
let leaving = false;

// A field remembers what it was filled with, so that only what was typed over that is sent.
function fill(field, value) {
  field.value = asText(value);
  field.dataset.filled = field.value;
}
const typedOver = (field) => !fields.run.value || field.value !== field.dataset.filled;

async function loadCase() {
  const run = fields.run.value;
  one("#which-case").hidden = !run;
  say(trialError);
  if (!run) return;
  try {
    if (trial.dataset.listed !== run) {
      const { cases } = await api("GET", `/runs/${run}/cases`);
      one("#case-ids").replaceChildren(...cases.map((row) => new Option(row.kind, row.case)));
      fields.case.value ||= cases[0]?.case ?? "";
      trial.dataset.listed = run;
    }
    const detail = await api("GET", `/runs/${run}/case?${new URLSearchParams({ id: fields.case.value })}`);
    const { input, expected } = detail.case;
    const mapping = expected && typeof expected === "object" && !Array.isArray(expected);
    reference = mapping ? expected : { reference_answer: expected };
    trial.dataset.sample = detail.chosen ?? 1;
    fill(fields.input, input);
    fill(fields.answer, detail.samples.find(({ attempt }) => attempt.sample === detail.chosen)?.attempt.answer);
    for (const field of all("[data-reference]")) fill(field, reference[field.dataset.reference]);
  } catch (error) {
    say(trialError, error.message, false);
  }
}

form.addEventListener("defaults", ({ detail }) => {
  const there = new Map(all("[data-reference]").map((field) => [field.dataset.reference, field.parentElement]));
  const labels = detail.reference_keys.map((key) => {
    if (there.has(key)) return there.get(key);
    const field = Object.assign(element("textarea"), { rows: 1, dir: "auto" });
    field.dataset.reference = key;
    fill(field, reference[key]);
    return element("label", "control", `Reference: ${key}`, field);
  });
  const same = labels.length === there.size && labels.every((label) => label.isConnected);
  if (!same) one("#references").replaceChildren(...labels);
});

function answerToTest() {
  const stored = { run: fields.run.value, case: fields.case.value, sample: Number(trial.dataset.sample ?? 1) };
  const typed = [fields.input, fields.answer].filter(typedOver).map((field) => [field.name, field.value]);
  const keys = all("[data-reference]").filter(typedOver).map((field) => [field.dataset.reference, field.value]);
  return { ...(stored.run ? stored : {}), ...Object.fromEntries(typed), reference: Object.fromEntries(keys) };
}

function judgment({ grader, verdict, outcome, score, reason, problem, method }) {
  const tone = { pass: "good", fail: "bad", pending: "doubt" }[outcome] ?? "plain";
  const figure = score == null ? null : String(Number(score.toPrecision(3)));
  const said = outcome === "pending" ? "pending" : [...new Set([verdict, figure])].filter(Boolean).join(" · ");
  const about = element("span", "hint", problem ?? (method ? `weighted by ${method}` : ""));
  const head = element("div", "inline", element("b", "", grader), element("span", `badge ${tone}`, said), about);
  return element("div", "", head, element("p", "text", reason));
}

function exchange({ requests, judgments }) {
  const reply = judgments[0]?.detail.reply;
  const messages = [...requests.flat(), ...(reply == null ? [] : [{ role: "reply", content: reply }])].map(
    ({ role, content }) => element("div", "message", element("div", "label", role), element("div", "text answer", content)),
  );
  const summary = element("summary", "", "The judge's request and reply");
  return messages.length ? element("details", "inset", summary, element("div", "well", ...messages)) : "";
}

// A fault in the draft is shown beside the draft, and nothing that was typed is touched.
function blame(error) {
  say(draftError, error.message);
  markField(error.field);
}

trial.addEventListener("submit", (event) => {
  event.preventDefault();
  say(draftError);
  attempt(one("#test"), trialError, async () => {
    outcome.className = "";
    outcome.replaceChildren(element("p", "absent", "Asking the judge…"));
    try {
      await loading;
      const tested = draft();
      const result = await api("POST", "/judges/test", { ...tested, name: tested.name || "score", trial: answerToTest() });
      const notes = result.notes.map((note) => element("p", "hint", note));
      outcome.replaceChildren(...result.judgments.map(judgment), ...notes, exchange(result));
    } catch (error) {
      outcome.replaceChildren();
      if (!error.field || error.field === "trial") throw error;
      blame(error);
    }
  });
});

async function save(version) {
  one("#save-again").hidden = true;
  const saved = draft();
  try {
    await api(isSaved ? "PUT" : "POST", "/judges", { ...saved, version });
  } catch (error) {
    one("#save-again").hidden = error.status !== 409;
    return blame(error);
  }
  leaving = true;
  location.assign(`/judges/view?${new URLSearchParams({ name: saved.name.trim(), saved: 1 })}`);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(one("#save"), draftError, () => save(form.dataset.version));
});
one("#save-again").addEventListener("click", ({ target }) =>
  attempt(target, draftError, async () => save((await api("GET", "/judges")).version)),
);

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  if (event.ctrlKey || event.metaKey) one("#test").click();
  // Enter in a one-line field would write to the eval file unasked.
  if (event.ctrlKey || event.metaKey || event.target.matches("#draft input")) event.preventDefault();
});
for (const [target, name] of [[document, "input"], [form, "reset-prompt"]]) {
  target.addEventListener(name, () => outcome.classList.toggle("stale", outcome.hasChildNodes()));
}
for (const field of [fields.run, fields.case]) field.addEventListener("change", () => (loading = loading.then(loadCase)));
addEventListener("beforeunload", (event) => !leaving && isChanged() && event.preventDefault());

loadDefaults();
loading = loadCase();
