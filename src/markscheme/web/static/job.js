// Starting, resuming and stopping a job, and its progress. The page is loaded again when the job starts and ends.

import { all, api, commaList, one, runAction, showMessage } from "./common.js";

const error = one("#error");

export function onClick(selector, work) {
  for (const button of all(selector)) button.addEventListener("click", () => runAction(button, error, () => work(button)));
}

export async function start(request) {
  await api("POST", "/job", request);
  location.reload();
}

function showPage(address) {
  history.replaceState(null, "", address);
  location.reload();
}

// An empty field is left out. An option may name the key that its value is for.
function requestOf(form) {
  const request = "estimate" in form.dataset ? { estimate: true } : {};
  for (const field of all("[name]", form)) {
    const key = field.selectedOptions?.[0]?.dataset.name ?? field.name;
    if (field.type === "checkbox") request[key] = field.checked;
    else if (!field.value.trim()) continue;
    else if (field.type === "number") request[key] = Number(field.value);
    else request[key] = "list" in field.dataset ? commaList(field.value) : field.value;
  }
  return request;
}

for (const form of all("form[data-job]")) {
  // An estimate is for what the form held then.
  form.addEventListener("input", ({ target }) => target.name !== "budget" && one("#job[data-state=estimated]")?.remove());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runAction(one("button", form), error, async () => showPage((await api("POST", form.dataset.job, requestOf(form))).page));
  });
}

onClick("[data-start]", async ({ dataset }) => {
  const request = JSON.parse(dataset.request);
  const budget = one("form[data-job] [name=budget]"); // it is often set only after the estimate is seen
  if (budget && !dataset.method) request.budget = budget.value === "" ? null : Number(budget.value);
  await api(dataset.method ?? "POST", dataset.start, request);
  location.reload();
});
onClick("[data-resume]", (button) => start({ resume_run: button.dataset.resume }));
onClick("#stop", () => api("DELETE", "/job"));

async function watch() {
  let job;
  try {
    job = await api("GET", "/job");
  } catch (failure) {
    if (failure.status === 404) return location.reload(); // the server was restarted
    showMessage(error, failure.message, false);
    return setTimeout(watch, 1000);
  }
  if (job.state !== "running" && job.state !== "stopping") return location.reload();
  const { stage, done, total, calls, reused, failures, cost_usd: cost, waiting } = job.progress;
  const count = (number) => number.toLocaleString("en");
  const counts = [`${count(done)} of ${count(total)}`, `${count(calls)} model ${calls === 1 ? "call" : "calls"}`];
  if (reused) counts.push(`${count(reused)} reused`);
  if (failures) counts.push(`${count(failures)} failed`);
  if (cost) counts.push(`$${cost.toFixed(cost < 0.1 ? 4 : 2)}`);
  one("#stage").textContent = job.state === "stopping" ? "Stopping, after the calls in flight" : stage;
  one("#counts").textContent = total ? counts.join(" · ") : "";
  Object.assign(one("#job progress"), { max: total || 1, value: done });
  Object.assign(one("#waiting"), { textContent: waiting, hidden: !waiting });
  setTimeout(watch, 400);
}

if (one("#job progress")) watch();
