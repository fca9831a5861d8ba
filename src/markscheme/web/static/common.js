// What every page shares. Text from the server only ever goes into a page as text.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const commaList = (text) => text.split(/[,，]/).map((part) => part.trim()).filter(Boolean);

export async function api(method, path, body) {
  const options = body ? { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) } : {};
  let response;
  try {
    response = await fetch(`/api${path}`, { method, ...options });
  } catch {
    throw new Error("The server does not answer. Is `markscheme serve` still running?");
  }
  const data = await response.json().catch(() => ({ error: `The server answered with status ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(data.error), { status: response.status, field: data.field });
  return data;
}

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// With no message, the box is hidden. Our messages put names in backticks.
export function showMessage(box, message, urgent = true) {
  box.hidden = !message;
  const pieces = (message ?? "").split(/`([^`\n]+)`/);
  box.replaceChildren(...pieces.map((piece, n) => (n % 2 ? element("code", "", piece) : piece)));
  if (message && urgent) box.scrollIntoView({ block: "nearest" });
}

// Runs the work with the button disabled, and shows in the box why it failed, if it does.
export async function runAction(button, box, work) {
  showMessage(box);
  button.disabled = true;
  try {
    await work();
  } catch (error) {
    showMessage(box, error.message);
  } finally {
    button.disabled = false;
  }
}

export function sendReview(form, label, reviewer) {
  const { path = "/reviews", run, baseline, case: id, sample, grader } = form.dataset;
  const reason = form.elements.reason.value;
  return api("POST", path, { run, baseline, case: id, sample: Number(sample), grader, label, reviewer, reason });
}

// Each tab has its own reviewer, so two people can label in one browser.
for (const input of all("input[name=reviewer]")) {
  input.value = input.defaultValue = sessionStorage.getItem("reviewer") ?? "";
  input.addEventListener("input", () => sessionStorage.setItem("reviewer", input.value.trim()));
}

const formatted = one("#formatted");
if (formatted) {
  formatted.checked = localStorage.getItem("formatted") === "true";
  formatted.addEventListener("change", () => localStorage.setItem("formatted", formatted.checked));
}

// What is typed into such a form outlives a reload, unless the server has another value for that field by then.
for (const form of all("form[data-keep]")) {
  for (const field of all("[name]:not(button, [type=hidden])", form)) {
    const property = field.type === "checkbox" ? "checked" : "value";
    const key = JSON.stringify([location.pathname, form.id, field.name, field.value, field.checked]);
    field[property] = JSON.parse(sessionStorage.getItem(key)) ?? field[property];
    field.addEventListener("input", () => sessionStorage.setItem(key, JSON.stringify(field[property])));
  }
}

// A section's link leads back to what was last chosen there.
const query = new URLSearchParams(location.search);
if (one("form[data-remember]") && !query.has("back") && !query.has("case")) {
  sessionStorage.setItem(`query ${location.pathname}`, location.search);
}
for (const link of all(".top nav a")) link.search = sessionStorage.getItem(`query ${link.pathname}`) ?? "";

// A browser may keep a whole page in memory for Back, and what that page shows may no longer be true.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const local = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of all("time")) {
  time.title = time.textContent;
  time.textContent = local.format(new Date(time.dateTime));
}

for (const form of all("form[data-auto]")) {
  for (const select of all("select", form)) select.addEventListener("change", () => form.requestSubmit());
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

function move(step) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  const first = rows.find((row) => row.getBoundingClientRect().top >= 0);
  const row = at < 0 ? first : rows[at + step];
  row?.querySelector("a").focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

// A control with `data-key` is operated by that one key, except while something is being typed.
document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = all("[data-key]").find((item) => item.dataset.key === event.key && !item.closest("[hidden]"));
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (event.key === "x") event.target.closest("[data-row]")?.querySelector("[type=checkbox]")?.click();
  else if (control?.matches("input:not([type=checkbox])")) control.focus();
  else if (control && !event.repeat) control.click();
  else return;
  event.preventDefault();
});
