import { all, api, attempt, commaList, one, say } from "./common.js";

const error = one("#error");

function onClick(selector, work) {
  for (const button of all(selector)) button.addEventListener("click", () => attempt(button, error, () => work(button)));
}

async function start(order) {
  await api("POST", "/job", order);
  location.assign("/");
}

onClick("[data-rejudge]", (button) => start({ rejudge: button.dataset.rejudge }));
onClick("#stop", () => api("DELETE", "/job"));
onClick("[data-pin]", async (button) => {
  await api("PUT", "/baseline", { run: button.dataset.pin || null });
  location.reload();
});

const form = one("#start");
one("#new-run")?.addEventListener("click", (event) => {
  form.hidden = !form.hidden;
  event.target.ariaExpanded = String(!form.hidden);
  if (!form.hidden) one("input", form).focus();
});
form?.addEventListener("submit", (event) => {
  event.preventDefault();
  const data = new FormData(form);
  const number = (name) => (data.get(name) === "" ? null : Number(data.get(name)));
  if (!data.has("variants")) return say(error, "Tick at least one variant.");
  attempt(one("button", form), error, () =>
    start({
      variants: data.getAll("variants"),
      tags: commaList(data.get("tags")),
      limit: number("limit"),
      budget: number("budget"),
      fresh: data.has("fresh"),
      resume: data.has("resume"),
    }),
  );
});

// The picks are kept for the tab, so that two runs on different pages of the list can be compared.
let picked = JSON.parse(sessionStorage.getItem("picked") ?? "[]");

function showPicks() {
  sessionStorage.setItem("picked", JSON.stringify(picked));
  for (const box of all("[name=pick]")) box.checked = picked.some((run) => run.id === box.value);
  const [older, newer] = picked.toSorted((a, b) => a.started.localeCompare(b.started));
  const button = one("#compare");
  button.disabled = !newer;
  button.classList.toggle("primary", Boolean(newer));
  one("#picked").textContent = newer
    ? `${older.variant} → ${newer.variant}`
    : older
      ? `Tick a run to compare with ${older.variant}.`
      : "Tick two runs to compare them.";
  button.onclick = () => {
    sessionStorage.removeItem("picked");
    location.assign(`/runs/${newer.id}?baseline=${older.id}`);
  };
}

for (const box of all("[name=pick]")) {
  box.addEventListener("change", () => {
    picked = picked.filter((run) => run.id !== box.value);
    if (box.checked) picked = [...picked.slice(-1), { id: box.value, ...box.dataset }];
    showPicks();
  });
}
if (one("#compare")) showPicks();

async function watch() {
  let job;
  try {
    job = await api("GET", "/job");
  } catch (failure) {
    return say(error, failure.message);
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
