// Labelling one answer after another, or deciding on one draft after another, by mouse or keyboard.

import { all, api, one, runAction, sendReview, showMessage } from "./common.js";
import "./job.js";

const error = one("#error");
const reviewer = one("#reviewer");
const last = one("#last");
let previous = null; // the item as it was before the last label or skip
let busy = false;
let typed = ""; // the keys of a label such as 10, so far
let loads = 0;

// The name never goes into the address, or a colleague who is sent that would label under it.
async function load(address) {
  const mine = ++loads;
  const personal = new URL(address);
  if (reviewer) personal.searchParams.set("reviewer", reviewer.value.trim());
  const response = await fetch(personal);
  const item = one("#item", new DOMParser().parseFromString(await response.text(), "text/html"));
  if (mine !== loads) return null;
  if (!item) location.assign(address); // that page says what is wrong
  return item;
}

async function showNext(address) {
  const item = await load(address);
  if (item) show(item, address);
}

// In a blind sample and in pairs, each reviewer has their own queue.
async function showOwnQueue() {
  if (!one("#item[data-personal]")) return;
  last.hidden = true;
  const item = await load(location.href);
  const [shown, wanted] = [document, item].map((within) => within && JSON.stringify(one("#question", within)?.dataset));
  if (!item || (busy && !one("#item").hidden)) return;
  if (shown && shown === wanted) one("#item .status").replaceWith(one(".status", item));
  else show(item, location.href);
}

function show(item, address) {
  one("#item").replaceWith(item);
  history.replaceState(null, "", address);
  setTyped("");
  scrollTo(0, 0);
}

// A key pressed while the next answer loads must not label the one that is still on the screen.
async function moveOn(button, work) {
  if (busy) return;
  busy = true;
  loads++;
  const before = { item: one("#item"), address: location.href };
  await runAction(button, error, async () => {
    one("span", last).textContent = await work();
    previous = before;
    last.hidden = false;
  });
  busy = false;
}

async function decideDraft(button) {
  const { form } = button;
  const edited = all("textarea", form).filter((field) => field.value !== field.defaultValue);
  const edits = Object.fromEntries(edited.map((field) => [field.name, field.value]));
  await api("PUT", "/drafts", { id: form.dataset.draft, decision: button.dataset.label, ...edits });
  await showNext(location.href);
  return `${button.dataset.label === "accept" ? "Accepted" : "Dropped"} ${form.dataset.draft}.`;
}

// The label is sent by Enter in the reason's field.
function askForReason(button) {
  for (const other of all("[data-label]", button.form)) other.ariaPressed = String(other === button);
  button.form.waitingLabel = button;
  button.form.elements.reason.focus();
}

function choose(button) {
  const { form } = button;
  const lacksReason = "needsReason" in button.dataset && !form.elements.reason.value.trim();
  if (form.dataset.draft) moveOn(button, () => decideDraft(button));
  else if (lacksReason && reviewer.value.trim()) askForReason(button);
  else moveOn(button, () => label(button));
}

async function label(button) {
  const form = button.form;
  if (!reviewer.value.trim()) {
    reviewer.focus();
    throw new Error("Give your name first. It is kept with each review.");
  }
  try {
    await sendReview(form, button.dataset.label, reviewer.value);
  } catch (failure) {
    if (failure.status === 400) form.elements.reason.focus();
    throw failure;
  }
  // For "Go back": the label is shown, and its reason is not sent again with another label.
  form.reset();
  form.waitingLabel = null;
  for (const other of all("[data-label]", form)) other.ariaPressed = String(other === button);
  await showNext(location.href);
  return `Labelled ${button.dataset.label.replaceAll("_", " ")}.`;
}

async function skip() {
  const address = new URL(location.href);
  address.searchParams.set("skip", Number(address.searchParams.get("skip")) + 1);
  await showNext(address);
  return "Skipped.";
}

document.addEventListener("click", (event) => {
  if (event.detail > 1) return; // the second click of a double click would land on the next answer
  const button = event.target.closest("button");
  if (button?.matches("[data-label]")) choose(button);
  if (button?.matches("#skip")) moveOn(button, skip);
});

if (last) one("button", last)?.addEventListener("click", () => {
  if (busy) return;
  show(previous.item, previous.address);
  last.hidden = true;
  showMessage(error);
});

const labelsBeginning = (keys) => all("[data-keys]").filter((button) => button.dataset.keys.startsWith(keys));

function setTyped(keys) {
  typed = keys;
  const whole = labelsBeginning(keys).some((button) => button.dataset.keys === keys);
  const hint = `You typed ${keys}. Type the next digit${whole ? `, or press Enter for ${keys}` : ""}.`;
  if (one("#typed-keys")) showMessage(one("#typed-keys"), keys && hint, false);
}

// A label is given as soon as the keys can mean no other. On a scale of 0 to 10, 1 waits for 0 or Enter.
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key !== "Enter" || !event.target.matches("#reviewer, #question input")) return;
    event.preventDefault();
    event.target.blur();
    const waiting = event.target.form?.waitingLabel;
    return waiting && choose(waiting);
  }
  if (event.repeat || busy) return;
  const confirms = event.key === "Enter" && typed !== "";
  const keys = confirms ? typed : typed + event.key;
  const possible = labelsBeginning(keys);
  const exact = possible.find((button) => button.dataset.keys === keys);
  const done = exact && (confirms || possible.length === 1);
  setTyped(possible.length && !done ? keys : "");
  if (possible.length) event.preventDefault();
  if (done) exact.click();
}
document.addEventListener("keydown", onKey, { capture: true });

const draw = one("#draw");
draw?.addEventListener("submit", (event) => {
  event.preventDefault();
  const data = new FormData(draw);
  if (!data.has("runs")) return showMessage(error, "Tick at least one run.");
  runAction(one("button", draw), error, async () => {
    const request = { size: Number(data.get("size")), runs: data.getAll("runs"), grader: data.get("grader") || null };
    await api("POST", "/sample", request);
    location.replace("/review/blind");
  });
});

reviewer?.addEventListener("change", showOwnQueue);
if (reviewer?.value && one("#item[data-personal]")) {
  // The server did not know the name, so what it sent may be someone else's next answer.
  const item = one("#item");
  item.hidden = busy = true;
  showOwnQueue().finally(() => (item.hidden = busy = false));
}
