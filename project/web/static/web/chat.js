// Conveniences only: without this script, every page still works.

import { followAnswers, redraw, showLatest } from "./answers.js";
import { fetchPage } from "./pages.js";

const REMINDERS_MS = 15000;

const composer = document.querySelector(".composer");
const transcript = document.querySelector("#transcript");
const sheet = document.querySelector("#sheet");
const unread = document.querySelector("#unread");
const title = document.title;

const draftAt = (path) => `draft:${document.querySelector("main").dataset.user}:${path}`;

function setUpComposer() {
  const box = composer.elements.question;
  const draft = draftAt(location.pathname);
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
  followAnswers();
}
if (composer) setUpComposer();
// A conversation's draft goes with it.
document.querySelector(".forgetting")?.addEventListener("submit", () => {
  sessionStorage.removeItem(draftAt(location.pathname.replace(/delete\/$/, "")));
});
watchReminders();
