// Testing a draft on an answer, and saving it.

import { all, api, runAction, element, one, showMessage } from "./common.js";
import { draft, form, isChanged, isSaved, loadDefaults, markField } from "./draft.js";
import { answerToTest, showReferenceFields } from "./trial.js";

const trial = one("#trial");
const [draftError, trialError, outcome] = [one("#draft-error"), one("#trial-error"), one("#outcome")];
let leaving = false;

form.addEventListener("defaults", ({ detail }) => showReferenceFields(detail.reference_keys));

function judgment({ grader, verdict, outcome, score, reason, problem, method }) {
  const tone = { pass: "good", fail: "bad", pending: "warning" }[outcome] ?? "plain";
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
function showDraftError(error) {
  showMessage(draftError, error.message);
  markField(error.field);
}

trial.addEventListener("submit", (event) => {
  event.preventDefault();
  showMessage(draftError);
  runAction(one("#test"), trialError, async () => {
    outcome.className = "";
    outcome.replaceChildren(element("p", "absent", "Asking the judge…"));
    try {
      const answer = await answerToTest();
      const tested = draft();
      const result = await api("POST", "/judges/test", { ...tested, name: tested.name || "score", trial: answer });
      const notes = result.notes.map((note) => {
        const box = element("p", "verdict warning");
        showMessage(box, note, false);
        return box;
      });
      outcome.replaceChildren(...result.judgments.map(judgment), ...notes, exchange(result));
      outcome.scrollIntoView({ block: "nearest" });
    } catch (error) {
      outcome.replaceChildren();
      if (!error.field || error.field === "trial") throw error;
      showDraftError(error);
    }
  });
});

async function save(version, sharing) {
  for (const button of all("#save-again, [data-shared]")) button.hidden = true;
  const saved = draft();
  try {
    await api(isSaved ? "PUT" : "POST", "/judges", { ...saved, version, shared_files: sharing });
  } catch (error) {
    const isShared = error.field === "shared_files";
    one("#save-again").hidden = error.status !== 409 || isShared;
    for (const button of all("[data-shared]")) {
      button.hidden = !isShared;
      button.onclick = () => runAction(button, draftError, () => save(version, button.dataset.shared));
    }
    return showDraftError(error);
  }
  leaving = true;
  const address = new URL(location.href);
  address.searchParams.set("name", saved.name.trim());
  history.replaceState(null, "", address); // Back then edits the saved judge, also if it was new
  address.pathname = "/judges/view";
  address.searchParams.set("saved", 1);
  location.assign(address);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  runAction(one("#save"), draftError, () => save(form.dataset.version));
});
one("#save-again").addEventListener("click", ({ target }) =>
  runAction(target, draftError, async () => save((await api("GET", "/judges")).version)),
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
addEventListener("beforeunload", (event) => !leaving && isChanged() && event.preventDefault());

loadDefaults();
