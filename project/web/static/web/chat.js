// Conveniences only: without this script, every page still works.

const POLL_MS = 700;
const SLOWEST_POLL_MS = 5000;
const REMINDERS_MS = 15000;

const composer = document.querySelector(".composer");
const transcript = document.querySelector("#transcript");
const sheet = document.querySelector("#sheet");
const unread = document.querySelector("#unread");
const title = document.title;

class LoggedOut extends Error {}

async function fetchPage(url) {
  const response = await fetch(url, { headers: { "X-Requested-With": "fetch" } });
  if (response.redirected) throw new LoggedOut();
  if (!response.ok) throw new Error(response.statusText);
  return response.status === 204 ? null : new DOMParser().parseFromString(await response.text(), "text/html");
}

function setUpComposer() {
  const box = composer.elements.question;
  const draft = `draft:${document.querySelector("main").dataset.user}:${location.pathname}`;
  const hasKeyboard = matchMedia("(pointer: fine)").matches;
  box.value ||= sessionStorage.getItem(draft) ?? "";
  box.addEventListener("input", () => sessionStorage.setItem(draft, box.value));
  composer.addEventListener("submit", () => sessionStorage.removeItem(draft));
  box.addEventListener("keydown", (event) => {
    // Enter also confirms characters in an input method. Safari tells that only by the key code.
    const isComposing = event.isComposing || event.keyCode === 229;
    if (event.key === "Enter" && hasKeyboard && !event.shiftKey && !isComposing) {
      event.preventDefault();
      composer.requestSubmit();
    }
  });
  // A browser takes the focus away again when it scrolls to the fragment, which it has done by the load event.
  if (hasKeyboard) addEventListener("load", () => box.focus({ preventScroll: true }));
}

function showLatest() {
  [...transcript.querySelectorAll(".question")].at(-1)?.scrollIntoView();
}

async function refresh() {
  for (const steps of transcript.querySelectorAll("[data-progress]")) {
    const now = await fetchPage(steps.dataset.progress);
    if (now === null) return showAnswer(steps.closest(".answer").id);
    // Unchanged steps are left alone, or a screen reader would say them again.
    if (now.body.textContent.trim() !== steps.textContent.trim()) steps.replaceChildren(...now.body.childNodes);
  }
}

async function redraw() {
  const page = await fetchPage(location.href);
  transcript.replaceChildren(...page.querySelector("#transcript").childNodes);
}

async function showAnswer(id) {
  const wasAtEnd = innerHeight + scrollY > document.body.scrollHeight - 150;
  await redraw();
  const answer = document.getElementById(id);
  document.querySelector("#announcer").textContent = answer?.firstElementChild.textContent;
  if (wasAtEnd && answer === [...transcript.querySelectorAll(".answer")].at(-1)) showLatest();
}

async function follow() {
  const offline = document.querySelector("#offline");
  for (let pause = POLL_MS / 2; transcript.querySelector("[data-progress]"); ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    try {
      await refresh();
      offline.hidden = true;
    } catch (error) {
      // The draft survives the trip to the login form.
      if (error instanceof LoggedOut) return location.reload();
      offline.hidden = false;
    }
    pause = offline.hidden && !document.hidden ? POLL_MS : SLOWEST_POLL_MS;
  }
}

async function showCitation(url) {
  try {
    sheet.querySelector(".clause").replaceWith((await fetchPage(url)).querySelector(".clause"));
  } catch {
    // Its own page says what is wrong.
    return location.assign(url);
  }
  // It takes a step in the history, so that Back closes it and stays in the conversation.
  if (!history.state?.citation) history.pushState({ citation: url }, "");
  sheet.showModal();
  sheet.querySelector("mark").scrollIntoView({ block: "center" });
}

function setUpCitations() {
  transcript.addEventListener("click", (event) => {
    const link = event.target.closest("a.cite, a.source");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    showCitation(link.href);
  });
  const followHistory = () => (history.state?.citation ? showCitation(history.state.citation) : sheet.close());
  sheet.addEventListener("close", () => history.state?.citation && history.back());
  addEventListener("popstate", followHistory);
  followHistory();
}

function countUnread() {
  const count = unread.dataset.ids.match(/\d+/g)?.length ?? 0;
  document.querySelector("#unread-count").textContent = count || "";
  document.title = count ? `(${count}) ${title}` : title;
}

async function showUnread() {
  const now = (await fetchPage(unread.dataset.url)).querySelector("#unread");
  if (now.dataset.ids === unread.dataset.ids) return;
  if (now.querySelector(`a[href="${location.pathname}#end"]`)) await redraw();
  unread.dataset.ids = now.dataset.ids;
  unread.replaceChildren(...now.childNodes);
  countUnread();
}

function watchReminders() {
  // After a failure, the next look will do.
  const look = () => showUnread().catch(() => {});
  setInterval(look, REMINDERS_MS);
  document.addEventListener("visibilitychange", () => document.hidden || look());
  countUnread();
}

if (transcript) {
  if (!location.hash && !location.search) showLatest();
  setUpCitations();
  follow();
}
if (composer) setUpComposer();
watchReminders();
