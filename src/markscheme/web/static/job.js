// Starting, resuming and stopping a run, and its progress. The page is loaded again when the run starts and ends.

import { all, api, one, runAction, showMessage } from "./common.js";

const error = one("#error");

export function onClick(selector, work) {
  for (const button of all(selector)) button.addEventListener("click", () => runAction(button, error, () => work(button)));
}

export async function start(request) {
  await api("POST", "/job", request);
  location.reload();
}

onClick("[data-rejudge]", (button) => start({ rejudge: button.dataset.rejudge }));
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
  one("#stage").textContent = job.state === "stopping" ? "Stopping" : stage;
  one("#counts").textContent = total ? counts.join(" · ") : "";
  Object.assign(one("#job progress"), { max: total || 1, value: done });
  Object.assign(one("#waiting"), { textContent: waiting, hidden: !waiting });
  setTimeout(watch, 400);
}

if (one("#job progress")) watch();
