// On every page, the login and the refusals included: the time zone, and what was typed into a form that was refused.

const SENT = "sent";
const user = document.querySelector("main").dataset.user;

const addressOf = (form) => new URL(form.getAttribute("action") ?? "", location).pathname;
const typedIn = (form) => [...form.querySelectorAll("textarea, select, [type=text], [type=datetime-local]")];

function keep(form) {
  if (form.matches(".logout")) return sessionStorage.clear();
  // What is being forgotten may be the very text that waits here.
  if (form.matches(".forgetting")) return sessionStorage.removeItem(SENT);
  const typed = typedIn(form).map(({ name, value, type }) => ({ name, value, isText: type.startsWith("text") }));
  if (typed.length) sessionStorage.setItem(SENT, JSON.stringify({ user, address: addressOf(form), typed }));
}

function showOnRefusal({ typed, isRefused }) {
  const box = document.querySelector("#typed");
  const text = typed.filter(({ isText }) => isText).map(({ value }) => value).join("\n").trim();
  if (!box || !text || isRefused) return;
  box.querySelector("textarea").value = text;
  box.hidden = false;
}

function putBack(sent) {
  const form = [...document.forms].find((each) => each.method === "post" && addressOf(each) === sent.address && typedIn(each).length);
  if (!form) return false;
  for (const { name, value } of sent.typed) {
    form.elements[name].value = value;
    form.elements[name].dispatchEvent(new Event("input", { bubbles: true }));
  }
  return true;
}

function settle(sent) {
  if (!user) {
    // The login has ended, or the server has refused. The text waits for its form, and for the person who typed it.
    showOnRefusal(sent);
    const metLogin = sent.metLogin || !document.querySelector("#typed");
    sessionStorage.setItem(SENT, JSON.stringify({ ...sent, isRefused: true, metLogin }));
    return;
  }
  // A form that acts is answered with a redirect, also when a refusal is reloaded. But so is a login.
  const hasActed = !sent.metLogin && performance.getEntriesByType("navigation")[0]?.redirectCount > 0;
  if (hasActed || sent.user !== user || putBack(sent)) sessionStorage.removeItem(SENT);
}

document.cookie = `zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

const sent = JSON.parse(sessionStorage.getItem(SENT));
if (sent) settle(sent);
if (user) document.addEventListener("submit", ({ target }) => target.method === "post" && keep(target));
