// For the chat page and the admin: a form that has been sent looks busy, and a double click sends it once.
// The server does not rely on this. It would refuse the repeat, but the browser would have dropped the first result.

const DOUBLE_CLICK_MS = 2000;
const sentAt = new WeakMap();

function rest(within) {
  for (const button of within.querySelectorAll("[data-sending]")) delete button.dataset.sending;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method")?.toLowerCase() !== "post") return;
  if (form.querySelector("[data-sending]") && event.timeStamp - sentAt.get(form) < DOUBLE_CLICK_MS) {
    event.preventDefault();
    return;
  }
  sentAt.set(form, event.timeStamp);
  const button = event.submitter ?? form.querySelector("button, [type=submit]");
  if (button) button.dataset.sending = "";
});

// The page stays after a download, and comes back as it was with the Back button.
document.addEventListener("input", ({ target }) => target.form && rest(target.form));
addEventListener("pageshow", ({ persisted }) => persisted && rest(document));
