import { all, api, runAction, commaList, one, showMessage } from "./common.js";
import { onClick, start } from "./job.js";

const error = one("#error");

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
  if (!data.has("variants")) return showMessage(error, "Tick at least one variant.");
  runAction(one("button", form), error, () =>
    start({
      variants: data.getAll("variants"),
      tags: commaList(data.get("tags")),
      against: data.get("against") || null,
      limit: number("limit"),
      budget: number("budget"),
      fresh: data.has("fresh"),
    }),
  );
});

// The picks are kept for the tab, so that two runs on different pages of the list can be compared.
// Once they are compared they move to this entry of the history, where Back finds them.
let picked = history.state?.picked ?? JSON.parse(sessionStorage.getItem("picked") ?? "[]");

function showPicks() {
  for (const box of all("[name=pick]")) box.checked = picked.some((run) => run.id === box.value);
  // By when the answers were given, so that grading a run again does not change its side.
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
    history.replaceState({ picked }, "");
    location.assign(`/runs/${newer.id}?baseline=${older.id}`);
  };
}

for (const box of all("[name=pick]")) {
  box.addEventListener("change", () => {
    picked = picked.filter((run) => run.id !== box.value);
    if (box.checked) picked = [...picked.slice(-1), { id: box.value, ...box.dataset }];
    sessionStorage.setItem("picked", JSON.stringify(picked));
    history.replaceState(null, "");
    showPicks();
  });
}
if (one("#compare")) showPicks();
