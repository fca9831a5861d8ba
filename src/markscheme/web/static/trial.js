// The answer that a draft is tested on. What the fields show is what is judged.

import { all, api, element, one, showMessage } from "./common.js";

const trial = one("#trial");
const fields = trial.elements;
const asText = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));
const isStructured = (value) => value != null && typeof value !== "string";
const textFields = () => [fields.input, fields.answer, ...all("[data-reference]")];
let stored = null; // the case whose text the fields were filled with
let loading = Promise.resolve();

const isTyped = (field) => field.value !== (field.dataset.filled ?? "");
const showTyped = () => (one("#typed").hidden = !stored || !textFields().some(isTyped));

// Typed text stays when another case is chosen.
function fill(field, keepTyped = true) {
  const typed = keepTyped && isTyped(field) ? field.value : null;
  const { reference } = field.dataset;
  field.value = asText(reference === undefined ? stored?.[field.name] : stored?.reference[reference]);
  field.dataset.filled = field.value;
  field.value = typed ?? field.value;
}

async function loadCase() {
  const run = fields.run.value;
  one("#which-case").hidden = !run;
  if (!run) stored = null;
  if (run && trial.dataset.listed !== run) {
    const { cases } = await api("GET", `/runs/${run}/cases`);
    one("#case-ids").replaceChildren(...cases.map((row) => new Option(row.kind, row.case)));
    fields.case.value ||= cases[0]?.case ?? "";
    trial.dataset.listed = run;
  }
  const id = fields.case.value;
  if (run && (stored?.run !== run || stored.case !== id)) {
    const detail = await api("GET", `/runs/${run}/case?${new URLSearchParams({ id })}`);
    const { input, expected } = detail.case;
    const answer = detail.samples.find(({ attempt }) => attempt.sample === detail.chosen)?.attempt.answer;
    const mapping = expected && typeof expected === "object" && !Array.isArray(expected);
    const reference = mapping ? expected : { reference_answer: expected };
    stored = { run, case: id, sample: detail.chosen ?? 1, input, answer, reference };
    if (!isTyped(fields.input)) fields.is_json.checked = isStructured(input);
    for (const field of textFields()) fill(field);
    const address = new URL(location.href);
    for (const key of ["run", "case"]) address.searchParams.set(key, stored[key]);
    history.replaceState(null, "", address);
  }
  showTyped();
}

const loadNext = () => (loading = loading.catch(() => {}).then(loadCase));

function showChosenCase() {
  showMessage(one("#trial-error"));
  loadNext().catch((error) => showMessage(one("#trial-error"), error.message, false));
}

function parsed(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not valid JSON. ${error.message}`);
  }
}

// A case id may have been typed and not yet loaded. If it cannot be loaded, this fails and nothing is judged.
export async function answerToTest() {
  await loadNext();
  const isSent = (field) => !stored || isTyped(field);
  const answer = stored ? { run: stored.run, case: stored.case, sample: stored.sample, reference: {} } : { reference: {} };
  if (isSent(fields.answer)) answer.answer = fields.answer.value;
  if (isSent(fields.input) || fields.is_json.checked !== isStructured(stored.input)) {
    answer.input = fields.is_json.checked ? parsed(fields.input.value, "The input") : fields.input.value;
  }
  for (const { dataset, value } of all("[data-reference]").filter(isSent)) {
    const isJson = isStructured(stored?.reference[dataset.reference]) && value.trim();
    answer.reference[dataset.reference] = isJson ? parsed(value, `The reference \`${dataset.reference}\``) : value;
  }
  if (fields.others.value.trim()) answer.others = parsed(fields.others.value, "Other values");
  return answer;
}

export function showReferenceFields(keys) {
  const there = new Map(all("[data-reference]").map((field) => [field.dataset.reference, field.parentElement]));
  const labels = keys.map((key) => {
    if (there.has(key)) return there.get(key);
    const field = Object.assign(element("textarea"), { rows: 1, dir: "auto" });
    field.dataset.reference = key;
    fill(field);
    return element("label", "control", `Reference: ${key}`, field);
  });
  const same = labels.length === there.size && labels.every((label) => label.isConnected);
  if (!same) one("#references").replaceChildren(...labels);
}

for (const field of [fields.run, fields.case]) field.addEventListener("change", showChosenCase);
trial.addEventListener("input", showTyped);
one("#typed button").addEventListener("click", () => {
  for (const field of textFields()) fill(field, false);
  fields.is_json.checked = isStructured(stored.input);
  trial.dispatchEvent(new Event("input", { bubbles: true }));
});
showChosenCase();
