// Follows the questions that wait for their answers.
//
// A run's event stream brings each sentence as it passes its check, and says when to look at the run again. The server
// draws the steps and the finished answer. A slow poll notices what no event tells, and stands in for a broken stream.

import { fetchPage, LoggedOut } from "./pages.js";

const POLL_MS = 700;
const SLOWEST_POLL_MS = 5000;
// Over HTTP/1.1, all tabs together get six connections to a server.
const MOST_STREAMS = 2;

const transcript = document.querySelector("#transcript");
// For the id of each answer that is being listened to, its stream and its text so far.
const streams = new Map();
let hasNews = false;
let wake = () => {};

const waiting = () => [...transcript.querySelectorAll(".answer:has([data-progress])")];

function lookAgain() {
  hasNews = true;
  wake();
}

// Only bold text and citation marks, and never as HTML. The finished answer has the rest of its Markdown.
function nodeFor(part) {
  const [, bold, number] = part.match(/^\*\*(.+)\*\*$|^\[(\d+)\]$/) ?? [];
  if (!bold && !number) return part;
  const node = document.createElement(bold ? "strong" : "span");
  return Object.assign(node, { textContent: bold ?? number, className: bold ? "" : "cite" });
}

function showSoFar(id) {
  const parts = streams.get(id).text.split(/(\*\*.+?\*\*|\[\d+\])/).filter(Boolean);
  document.getElementById(id)?.querySelector(".so-far")?.replaceChildren(...parts.map(nodeFor));
}

function listen({ id }, url) {
  const stream = { source: new EventSource(url), text: "" };
  const on = (name, act) => stream.source.addEventListener(name, act);
  const write = (text) => {
    stream.text = text;
    showSoFar(id);
  };
  streams.set(id, stream);
  on("sentence", ({ data }) => write(stream.text + JSON.parse(data).text));
  on("discard", ({ data }) => (JSON.parse(data).parts?.includes("answer") ?? true) && write(""));
  for (const name of ["end", "refused"]) on(name, () => stream.source.close());
  for (const name of ["status", "step", "tool_call", "end", "refused", "error"]) on(name, lookAgain);
}

function tuneIn() {
  const wanted = document.hidden ? [] : waiting().slice(0, MOST_STREAMS);
  for (const [id, { source }] of streams) {
    if (wanted.some((answer) => answer.id === id)) continue;
    source.close();
    streams.delete(id);
  }
  for (const answer of wanted) {
    if (!streams.has(answer.id)) listen(answer, answer.querySelector("[data-stream]").dataset.stream);
  }
}

export function showLatest() {
  [...transcript.querySelectorAll(".question")].at(-1)?.scrollIntoView();
}

export async function redraw() {
  const page = await fetchPage(location.href);
  transcript.replaceChildren(...page.querySelector("#transcript").childNodes);
  for (const id of streams.keys()) showSoFar(id);
}

async function showAnswer(id) {
  const wasAtEnd = innerHeight + scrollY > document.body.scrollHeight - 150;
  await redraw();
  const answer = document.getElementById(id);
  document.querySelector("#announcer").textContent = answer?.firstElementChild.textContent;
  if (wasAtEnd && answer === [...transcript.querySelectorAll(".answer")].at(-1)) showLatest();
}

async function refresh() {
  for (const answer of waiting()) {
    const steps = answer.querySelector("[data-progress]");
    const now = await fetchPage(steps.dataset.progress);
    if (now === null) return showAnswer(answer.id);
    // Unchanged steps are left alone, or a screen reader would say them again.
    if (now.body.textContent.trim() !== steps.textContent.trim()) steps.replaceChildren(...now.body.childNodes);
  }
}

function pause(isOffline) {
  const isHeard = waiting().every(({ id }) => (streams.get(id)?.source.readyState ?? EventSource.CLOSED) !== EventSource.CLOSED);
  return new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, isHeard || isOffline || document.hidden ? SLOWEST_POLL_MS : POLL_MS);
  });
}

export async function followAnswers() {
  const offline = document.querySelector("#offline");
  document.addEventListener("visibilitychange", lookAgain);
  for (const name of ["online", "offline"]) addEventListener(name, lookAgain);
  for (tuneIn(); waiting().length; tuneIn()) {
    if (!hasNews) await pause(!offline.hidden);
    hasNews = false;
    try {
      await refresh();
      offline.hidden = true;
    } catch (error) {
      // The draft survives the trip to the login form.
      if (error instanceof LoggedOut) return location.reload();
      offline.hidden = false;
    }
  }
}
