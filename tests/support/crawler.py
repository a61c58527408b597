"""Goes through the admin as a curious member of staff would, knowing only its front page."""

import re
from collections import deque
from urllib.parse import parse_qsl, urljoin, urlsplit

from bs4 import BeautifulSoup
from django.db import transaction

# What to type where a form needs something.
SAMPLES = {"date": "2024-06-01", "datetime-local": "2040-06-01T09:00", "time": "09:00", "number": "1"}
# These end the visit, or change its language.
PASSED_OVER = {"/admin/logout/", "/language/"}


class Crawler:
    def __init__(self, client):
        self.client = client
        self.client.raise_request_exception = False
        self.pages, self.faults, self.pressed = {}, [], set()

    def follow_links(self):
        queue, seen = deque([("/admin/", "the start")]), set()
        while queue:
            url, source = queue.popleft()
            if self.kind_of(url) in seen:
                continue
            seen.add(self.kind_of(url))
            page = self.inspect(self.client.get(url, follow=True), f"{url}, linked from {source}", may_refuse=False)
            if page and url.startswith("/admin/"):
                self.pages[url] = page
                queue += ((link, url) for link in self.links(url, page))

    def kind_of(self, url):
        """Each row is opened. Of a list's filters and orders, one of each kind is enough."""
        parts = urlsplit(url)
        return parts.path, frozenset(name for name, _ in parse_qsl(parts.query, True) if name != "_changelist_filters")

    def links(self, url, page):
        for anchor in page.select("a[href]"):
            link = urljoin(url, anchor["href"]).partition("#")[0]
            combines_filters = urlsplit(url).query and urlsplit(link).path == urlsplit(url).path
            if link.startswith("/") and not combines_filters:
                yield link

    def send_forms(self):
        for url, page in self.pages.items():
            for form in page.select("form") if "?" not in url else []:
                for button, extra in self.ways_to_send(page, form):
                    # Each starts from the same state, so that no action takes away what another was offered for.
                    with transaction.atomic():
                        self.send(url, form, button, extra)
                        transaction.set_rollback(True)

    def ways_to_send(self, page, form):
        if form.get("action") in PASSED_OVER:
            return []
        if form.get("id") == "changelist-form":
            rows = {"_selected_action": [box["value"] for box in form.select("[name=_selected_action]")[:1]]}
            return [(None, rows | {"action": each["value"]}) for each in form.select("[name=action] option")[1:]]
        if form.get("id") == "row-action":
            return [(button, {}) for button in page.select("button[form=row-action]")]
        buttons = form.select("button[name]") or form.select("[type=submit], button")[:1]
        # A filter has no button, and is sent by Enter.
        return [(button, {}) for button in buttons or [None] * (form.get("method") == "get")]

    def send(self, url, form, button, extra, *, is_offered=None, steps=3):
        """An operation that a row's page offers must work. Any other form may refuse what was made up for it."""
        is_offered = "operations" in form.get("class", []) if is_offered is None else is_offered
        is_post = form.get("method", "get").lower() == "post"
        target = urljoin(url, (button or {}).get("formaction") or form.get("action") or "")
        values = self.values(form, is_post) | extra
        if button and button.get("name"):
            values[button["name"]] = button.get("value", "")
        response = (self.client.post if is_post else self.client.get)(target, values, follow=True)
        self.pressed.add(values.get("action"))
        page = self.inspect(response, f"{values.get('action', 'The form')} on {url}", may_refuse=not is_offered)
        asks = page and not response.redirect_chain and page.select_one("form:has([name=confirmed], [name=post])")
        if asks and steps and not page.select(".errorlist"):
            self.send(target, asks, asks.select_one("[type=submit]"), {}, is_offered=is_offered, steps=steps - 1)

    def values(self, form, is_post):
        values = {}
        for field in form.select("input[name], textarea[name], select[name]"):
            name, kind, is_needed = field["name"], field.get("type", field.name), field.has_attr("required")
            if kind == "select":
                options = field.select("option[selected]") or field.select("option")[: not field.has_attr("multiple")]
                chosen = [each["value"] for each in options if each["value"]]
                values[name] = chosen or [each["value"] for each in field.select("option")[-1:] if is_needed]
            elif kind in ("checkbox", "radio"):
                if field.has_attr("checked") or (is_needed and name not in values):
                    values[name] = [*(values.get(name, []) if kind == "checkbox" else []), field.get("value", "on")]
            elif kind not in ("submit", "file"):
                typed = field.text.removeprefix("\n") if kind == "textarea" else field.get("value", "")
                sample = "alice" if name == "user" else SAMPLES.get(kind, "./sample")
                values[name] = typed or (sample if kind != "hidden" and (is_needed or not is_post) else "")
        return {
            name: value[0] if name == "action" and isinstance(value, list) and value else value
            for name, value in values.items()
        }

    def inspect(self, response, where, *, may_refuse):
        if response.status_code != 200:
            self.faults.append(f"{where}: {response.status_code}")
            return None
        if response.streaming or "html" not in response["Content-Type"]:
            return None
        page = BeautifulSoup(response.text, "lxml")
        refusals = [] if may_refuse else page.select(".messagelist .error, .errorlist.nonfield")
        gone = [each for each in page.select(".messagelist .warning") if "exist" in each.text]
        blanks = [each for each in page.select(".readonly, td") if each.text.strip() == "None"]
        advice = re.findall(r"`crewkeep (?!serve|worker|beat)[^`]*`", page.text)
        found = [*(each.text.strip() for each in (*refusals, *gone, *blanks)), *advice]
        self.faults += (f"{where}: {fault}" for fault in found)
        return page
