// Conveniences only: without this script, every page of the admin still works.

const POLL_MS = 2000;

async function fetchPage(url) {
  const response = await fetch(url);
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function rowsOf(page) {
  const rows = [...page.querySelectorAll("#result_list tbody tr")];
  return new Map(rows.map((row) => [row.querySelector("a")?.getAttribute("href").split("?")[0], row]));
}

// Only the cells of unfinished jobs change, so ticks, typed text and banners stay as they are.
async function followJobs(url) {
  const rows = rowsOf(document);
  while (url) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    const page = document.hidden ? null : await fetchPage(url).catch(() => null);
    if (!page) continue;
    for (const [link, fresh] of rowsOf(page)) {
      const cells = rows.get(link)?.querySelectorAll("td:not(.action-checkbox)") ?? [];
      const freshCells = fresh.querySelectorAll("td:not(.action-checkbox)");
      cells.forEach((cell, place) => cell.replaceChildren(...freshCells[place].childNodes));
    }
    url = page.querySelector("[data-progress]")?.dataset.progress;
  }
}

// The server would have to refuse the whole request, and the choice of files would be lost with it.
function checkFiles(input) {
  const { mostFiles, mostBytes, tooMuch } = input.dataset;
  const bytes = [...input.files].reduce((sum, file) => sum + file.size, 0);
  input.setCustomValidity(input.files.length > mostFiles || bytes > mostBytes ? tooMuch : "");
  input.reportValidity();
}

function setUpSchedule(repeat) {
  const times = repeat.form.querySelector("[data-next-times]");
  const fields = [...repeat.form.querySelectorAll("[data-repeats]")];
  let latest;

  function showFields() {
    for (const field of fields) {
      field.closest(".form-row").hidden = !field.dataset.repeats.split(" ").includes(repeat.value);
    }
  }

  async function showTimes() {
    const names = ["repeat", "start_time", ...fields.map((field) => field.name)];
    const query = new URLSearchParams([...new FormData(repeat.form)].filter(([name]) => names.includes(name)));
    const request = (latest = fetchPage(`${times.dataset.nextTimes}?${query}`).catch(() => null));
    const page = await request;
    if (page && request === latest) times.replaceChildren(...page.body.childNodes);
  }

  repeat.addEventListener("change", showFields);
  for (const field of [repeat, repeat.form.elements.start_time, ...fields]) field.addEventListener("input", showTimes);
  showFields();
  if (times.textContent === "-") showTimes();
}

followJobs(document.querySelector("[data-progress]")?.dataset.progress);
document.querySelector("[data-most-files]")?.addEventListener("change", ({ target }) => checkFiles(target));
if (document.querySelector("#id_repeat")) setUpSchedule(document.querySelector("#id_repeat"));
