// Renaming, merging and accepting failure modes.

import { all, api, one, runAction } from "./common.js";
import "./job.js";

const merge = one("#merge");
const ticked = () => all(".mode").filter((form) => one("[type=checkbox]", form).checked);

// The name and the criterion are those of the first form.
async function edit(forms, accept) {
  const { name, criterion } = forms[0].elements;
  const modes = forms.map((form) => form.dataset.name);
  const request = { modes, name: name.value, criterion: criterion.value };
  await api("PUT", "/failure-modes", request);
  forms[0].dataset.name = name.value.trim(); // it has this name now, also if accepting fails
  if (accept) await api("PUT", "/failure-modes", { ...request, modes: [forms[0].dataset.name], accept });
  location.reload();
}

for (const form of all(".mode")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const button = event.submitter ?? form.elements.name;
    runAction(button, one(".error", form), () => edit([form], button.name === "accept"));
  });
  one("[type=checkbox]", form).addEventListener("change", () => merge && (merge.disabled = ticked().length < 2));
}

merge?.addEventListener("click", () => runAction(merge, one("#error"), () => edit(ticked(), false)));
