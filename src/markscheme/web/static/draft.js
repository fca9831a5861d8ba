// The judge's form, read as a draft. Testing and saving both send what `draft()` gives.

import { all, api, commaList, element, one, showMessage } from "./common.js";

export const form = one("#draft");
export const isSaved = "saved" in form.dataset;
const fields = form.elements;
const PROMPTS = ["judge_prompt", "system_prompt"];

function levels() {
  const found = {};
  for (const line of fields.levels.value.split("\n").filter((text) => text.trim())) {
    const [, level, text] = line.match(/^\s*(-?\d+)\s*[:：]\s*(.*)$/) ?? [];
    if (level === undefined || level in found) {
      const message = `Each level needs a line and a number of its own, as in \`1: Wrong.\` This line is not one: ${line}`;
      throw Object.assign(new Error(message), { field: "levels" });
    }
    found[level] = text;
  }
  return found;
}

// For each setting: the fields that it is made of, and how.
const SETTINGS = {
  model: [["model"], () => fields.model.value || null],
  algorithm: [["algorithm"], () => fields.algorithm.value],
  rubric: [["rubric"], () => fields.rubric.value],
  scale: [["scale", "levels"], () => (fields.scale.value === "levels" ? levels() : fields.scale.value || null)],
  pass_at: [["pass_at"], () => (fields.pass_at.value === "" ? null : Number(fields.pass_at.value))],
  spec: [["spec"], () => fields.spec.value || null],
  steps: [["steps"], () => fields.steps.value.split("\n").filter((line) => line.trim())],
  reference: [
    ["reference", "keys"],
    () => (fields.reference.value === "keys" ? commaList(fields.keys.value) : Boolean(fields.reference.value)),
  ],
};

const initial = new Map([...fields].map((field) => [field.name, field.value]));
const touched = (name) => fields[name].value !== initial.get(name);
const hadOwn = (key) => "own" in one(`[data-prompt=${key}]`).dataset;
const own = Object.fromEntries(PROMPTS.map((key) => [key, hadOwn(key)])); // false while a prompt follows its default
let defaults = null;
let warnings = [];
let asked = 0;

// Of a saved judge, only what was touched is sent, so the rest stays in the file as it is written.
function settings() {
  const chosen = Object.entries(SETTINGS).filter(([, [names]]) => fields[names[0]] && (!isSaved || names.some(touched)));
  return Object.fromEntries([["name", fields.name.value], ...chosen.map(([key, [, read]]) => [key, read()])]);
}

export function draft() {
  const made = settings();
  for (const key of PROMPTS) {
    if (own[key] && (!hadOwn(key) || touched(key))) made[key] = fields[key].value;
    else if (!own[key] && hadOwn(key)) made[key] = null;
  }
  return made;
}

export const isChanged = () =>
  [...fields].some(({ name }) => name && !PROMPTS.includes(name) && touched(name)) ||
  PROMPTS.some((key) => own[key] !== hadOwn(key) || (own[key] && touched(key)));

function show() {
  for (const part of all("[data-when]")) part.hidden = fields[part.dataset.for].value !== part.dataset.when;
  for (const key of PROMPTS) {
    if (!own[key]) fields[key].value = defaults?.[key] ?? "";
    one(`[data-reset=${key}]`).disabled = !own[key];
  }
  one("#edited").hidden = !PROMPTS.some((key) => own[key]);
  showUnsent();
}

// The settings that are written into the default prompt, as they were when the judge prompt was last edited.
const IN_THE_PROMPT = { reference: ["reference", "keys"], spec: ["spec"], scale: ["scale", "levels"] };
const valuesOf = (names) => JSON.stringify(names.map((name) => fields[name]?.value));
const inThePrompt = () => Object.entries(IN_THE_PROMPT).map(([key, names]) => [key, valuesOf(names)]);
let whenEdited = new Map(inThePrompt());

function showUnsent() {
  const notes = own.judge_prompt ? [...warnings] : [];
  for (const [key, values] of own.judge_prompt ? inThePrompt() : []) {
    if (values !== whenEdited.get(key) && !notes.some((note) => note.includes(`\`${key}\``))) {
      notes.push(`The edited judge prompt does not follow your change of \`${key}\`. Change it there too, or reset it.`);
    }
  }
  const boxes = notes.map((note) => {
    const box = element("p", "verdict warning");
    showMessage(box, note, false);
    return box;
  });
  one("#unsent").replaceChildren(...boxes);
}

async function loadWarnings() {
  try {
    return await api("POST", "/judges/warnings", { ...draft(), name: fields.name.value || "score" });
  } catch {
    return []; // it is still being typed. Test and Save say what is wrong.
  }
}

export async function loadDefaults() {
  const mine = ++asked;
  let [loaded, failure] = [null, null];
  try {
    loaded = await api("POST", "/judges/default-prompt", settings());
  } catch (error) {
    failure = `The defaults cannot be shown: ${error.message} A prompt that you leave alone stays the default.`;
  }
  const found = own.judge_prompt ? await loadWarnings() : [];
  if (mine !== asked) return;
  warnings = found;
  defaults = loaded;
  showMessage(one("#no-defaults"), failure, false);
  show();
  if (loaded) form.dispatchEvent(new CustomEvent("defaults", { detail: loaded }));
}

export function markField(name) {
  const field = fields[name === "scale" && fields.scale?.value === "levels" ? "levels" : name];
  if (!field) return;
  if (PROMPTS.includes(name)) one("#advanced").open = true;
  field.ariaInvalid = "true";
  field.focus();
}

// An edited prompt that holds the rubric's text once keeps following the rubric. This is the text around it.
let aroundRubric = null;

function findRubric() {
  const rubric = fields.rubric.value.trim();
  const parts = own.judge_prompt && rubric ? fields.judge_prompt.value.split(rubric) : [];
  aroundRubric = parts.length === 2 ? parts : null;
}

function copyRubric() {
  const rubric = fields.rubric.value.trim();
  // Braces would be read as a template. The server then says that the prompt lacks the rubric.
  if (own.judge_prompt && aroundRubric && !/\{[{%#]/.test(rubric)) fields.judge_prompt.value = aroundRubric.join(rubric);
}

let waiting;
form.addEventListener("input", ({ target }) => {
  target.ariaInvalid = null;
  if (PROMPTS.includes(target.name)) {
    own[target.name] = target.value !== (defaults?.[target.name] ?? "");
    findRubric();
  }
  if (target.name === "judge_prompt") whenEdited = new Map(inThePrompt());
  if (target.name === "rubric") copyRubric();
  clearTimeout(waiting);
  waiting = setTimeout(loadDefaults, 200);
  show();
});

for (const button of all("[data-reset]")) {
  button.addEventListener("click", () => {
    own[button.dataset.reset] = false;
    fields[button.dataset.reset].ariaInvalid = null;
    show();
    form.dispatchEvent(new Event("reset-prompt"));
  });
}

show();
findRubric();
