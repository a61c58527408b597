"""The answers that a user watches. A stream that is cut and resumed must add up to the stored answer."""

import json
import time
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import httpx

from pipelines.models import Run
from tests.drill.marks import foreign_marks

LAST_EVENTS = ("end", "refused")


@dataclass(frozen=True)
class Event:
    id: str
    name: str
    data: dict


@dataclass(frozen=True)
class Watched:
    events: list[Event]
    # The archive or a forgetting took the run's stream meanwhile, which leaves a reader only its `end`.
    was_taken: bool


class Streams:
    def __init__(self, client, stranger, random):
        self.client, self.stranger, self.random = client, stranger, random
        self.watched = {}
        self.cuts = 0

    def watch(self, run_id):
        """Hang up after every few events, and come back with the last id."""
        path = f"/runs/{run_id}/stream"
        with closing(self.stranger.send("GET", path, accept=[404], stream=True)) as response:
            if response.is_success:
                self.client.surprises["a stranger could open their stream"] += 1

        events = self._read(path, limit=1)
        while not events or events[-1].name not in LAST_EVENTS:
            self.cuts += 1
            events += self._read(path, after=events[-1].id if events else "0", limit=self.random.randint(1, 3))
        beginning = self._read(path, limit=1)
        self.watched[run_id] = Watched(events, was_taken=beginning != events[:1] or len(events) == 1)

    def audit(self):
        for run in Run.objects.filter(pk__in=self.watched):
            findings = self._audit_stream(run, self.watched[str(run.pk)])
            yield from (f"the stream of run {run.pk} {finding}" for finding in findings)

    def _read(self, path, *, after="0", limit):
        events, started = [], time.monotonic()
        with closing(self.client.send("GET", path, headers={"Last-Event-ID": after}, stream=True)) as response:
            try:
                events.extend(islice(events_in(response), limit))
            except httpx.TransportError as error:
                self.client.lost_connection(path, error, since=started)
        return events

    def _audit_stream(self, run, watched):
        *news, end = watched.events
        if end.name != "end" or end.data["run"] != str(run.pk):
            yield f"closed with {end}"
            return
        ids = [int(event.id) for event in news]
        if ids != sorted(set(ids)):
            yield f"has the ids {ids}"
        if marks := foreign_marks(self.client.mark, str(watched.events)):
            yield f"holds {marks}"
        if end.data["status"] != "succeeded":
            return
        answer, text = end.data["answer"]["answer"], text_of(news)
        if answer != run.output and not run.cleared:
            yield f"ended with {answer!r}, and {run.output!r} is stored"
        if text != answer and not watched.was_taken:
            yield f"adds up to {text!r}, not {answer!r}"


def events_in(response):
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "event" in fields:
            yield Event(fields.get("id", ""), fields["event"], json.loads(fields["data"]))
        fields = {}


def text_of(events):
    """What a page would show, by the rule in the manual."""
    parts = {}
    for event in events:
        if event.name == "sentence":
            parts[event.data["part"]] = parts.get(event.data["part"], "") + event.data["text"]
        elif event.name == "discard":
            discarded = list(parts) if event.data["parts"] is None else event.data["parts"]
            for part in discarded:
                parts.pop(part, None)
    return "".join(parts.values())
