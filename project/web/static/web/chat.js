// Conveniences only: without this script, every page still works.

const POLL_MS = 700;
const SLOWEST_POLL_MS = 5000;

const composer = document.querySelector(".composer");
const transcript = document.querySelector("#transcript");
const sheet = document.querySelector("#sheet");

async function fetchPage(url) {
  const response = await fetch(url);
  if (response.redirected) {
    // The login has run out. The draft survives the trip to the form.
    location.reload();
  }
  if (!response.ok || response.redirected) throw new Error(response.statusText);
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
    if (now === null) return showAnswer();
    // Unchanged steps are left alone, or a screen reader would say them again.
    if (now.body.textContent.trim() !== steps.textContent.trim()) steps.replaceChildren(...now.body.childNodes);
  }
}

async function showAnswer() {
  const page = await fetchPage(location.href);
  const wasAtEnd = innerHeight + scrollY > document.body.scrollHeight - 150;
  transcript.replaceChildren(...page.querySelector("#transcript").childNodes);
  const answer = [...transcript.querySelectorAll(".answer")].at(-1);
  document.querySelector("#announcer").textContent = answer?.firstElementChild.textContent;
  if (wasAtEnd) showLatest();
}

async function follow() {
  const offline = document.querySelector("#offline");
  for (let pause = POLL_MS / 2; transcript.querySelector("[data-progress]"); ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    offline.hidden = await refresh().then(() => true, () => false);
    pause = offline.hidden && !document.hidden ? POLL_MS : SLOWEST_POLL_MS;
  }
}

async function openCitation(event) {
  const link = event.target.closest("a.cite, a.source");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  try {
    sheet.querySelector(".clause").replaceWith((await fetchPage(link.href)).querySelector(".clause"));
    sheet.showModal();
    sheet.querySelector("mark").scrollIntoView({ block: "center" });
  } catch {
    // Its own page says what is wrong.
    location.assign(link.href);
  }
}

if (transcript) {
  if (!location.hash && !location.search) showLatest();
  transcript.addEventListener("click", openCitation);
  follow();
}
if (composer) setUpComposer();
