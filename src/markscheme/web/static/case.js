import { all, runAction, one, sendReview } from "./common.js";

for (const form of all("form.review")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runAction(one("button", form), one(".error", form), async () => {
      await sendReview(form, form.elements.label.value, form.elements.reviewer.value);
      // The review may make another sample the worst, and this one should stay open.
      const address = new URL(location.href);
      address.searchParams.set("sample", form.dataset.sample);
      history.replaceState(null, "", address);
      location.reload();
    });
  });
}
