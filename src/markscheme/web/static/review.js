import { api, attempt, one, say, sendReview } from "./common.js";

const [error, reviewer, last] = [one("#error"), one("#reviewer"), one("#last")];
let previous = null; // the desk as it was before the last label or skip
let busy = false;

async function nextDesk(address) {
  const response = await fetch(address);
  const desk = one("#desk", new DOMParser().parseFromString(await response.text(), "text/html"));
  if (!desk) return location.assign(address); // that page says what is wrong
  previous = { desk: one("#desk"), address: location.href };
  previous.desk.replaceWith(desk);
  history.replaceState(null, "", address);
  scrollTo(0, 0);
}

// A key pressed while the next answer loads must not label the one that is still on the screen.
async function alone(button, work) {
  if (busy) return;
  busy = true;
  await attempt(button, error, async () => {
    one("span", last).textContent = await work();
    last.hidden = false;
  });
  busy = false;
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
  await nextDesk(location.href);
  return `Labelled ${button.dataset.label.replaceAll("_", " ")}.`;
}

async function skip() {
  const address = new URL(location.href);
  address.searchParams.set("skip", Number(address.searchParams.get("skip")) + 1);
  await nextDesk(address);
  return "Skipped.";
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.matches("[data-label]")) alone(button, () => label(button));
  if (button?.matches("#skip")) alone(button, skip);
});

one("button", last).addEventListener("click", () => {
  if (busy) return;
  one("#desk").replaceWith(previous.desk);
  history.replaceState(null, "", previous.address);
  last.hidden = true;
  say(error);
});

// Enter in a text field hands the keys back to the labels.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing && event.target.matches("#reviewer, #question input")) {
    event.preventDefault();
    event.target.blur();
  }
});

const draw = one("#draw");
draw?.addEventListener("submit", (event) => {
  event.preventDefault();
  const data = new FormData(draw);
  if (!data.has("runs")) return say(error, "Tick at least one run.");
  attempt(one("button", draw), error, async () => {
    const order = { size: Number(data.get("size")), runs: data.getAll("runs"), grader: data.get("grader") || null };
    await api("POST", "/sample", order);
    location.reload();
  });
});
