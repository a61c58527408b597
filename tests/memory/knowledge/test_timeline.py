"""What holds for a document's timeline after any mix of loads, retirements, rollbacks and passing days."""

import random
from contextlib import suppress
from datetime import date, timedelta

import pytest
from django.utils import timezone

from memory.errors import Conflict
from memory.knowledge import versions
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document, Version
from memory.knowledge.models.documents import in_force
from memory.users import OPERATOR

DAYS = [date(2024, 1, 1) + timedelta(days=number) for number in range(12)]
STEPS = 30


class Timeline:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.today = DAYS[3]
        self.texts = []
        # From each version to the day on which it left for good, as the steps so far have promised.
        self.withdrawn = {}

    @property
    def document(self):
        return Document.objects.get()

    def served(self):
        rows = list(Version.objects.select_related("document"))
        return {day: version for day in DAYS for version in in_force(rows, day)}

    def any_day(self):
        return self.random.choice([None, self.random.choice(DAYS)])

    def any_version(self):
        return self.random.choice(list(Version.objects.order_by("number")))

    def load(self, text, day):
        [outcome] = ingest(content=text.encode(), filename="rules.md", effective_on=day, user=OPERATOR)
        assert not outcome.error

    def load_new(self):
        day, before = self.any_day(), self.served()
        self.texts.append(f"Article 1 The limit is {len(self.texts)}.")
        self.load(self.texts[-1], day)
        after, start = self.served(), day or self.today
        assert after[start] == Version.objects.latest("number")
        assert all(before.get(each) == after.get(each) for each in DAYS if each < start)

    def load_again(self):
        before = self.served()
        was_retired = self.today in self.left_on() and self.today not in before
        self.load(self.random.choice(self.texts), None)
        assert not (was_retired and self.today in self.served())

    def left_on(self):
        """The days on which every version is withdrawn."""
        ends = [self.withdrawn.get(version, date.max) for version in Version.objects.all()]
        return [day for day in DAYS if day >= max(ends)]

    def retire(self):
        day, before = self.any_day(), self.served()
        versions.retire(document=self.document, on=day)
        after, end = self.served(), day or self.today
        assert all(each < end for each in after)
        assert all(each in before for each in after if each <= self.today)
        if end <= self.today:
            for version in Version.objects.all():
                self.withdrawn[version] = min(end, self.withdrawn.get(version, end))

    def restore(self):
        shown = self.document.retired_on
        versions.restore_document(document=self.document)
        assert self.document.retired_on != shown
        self.withdrawn.clear()

    def roll_back(self):
        versions.roll_back(document=self.document, number=self.any_version().number)

    def undo_rollback(self):
        versions.restore_version(version=self.any_version())

    def wait(self):
        self.today = min(self.today + timedelta(days=1), DAYS[-1])

    def check(self):
        served, day = self.served(), self.random.choice(DAYS)
        assert Version.objects.in_force(day).first() == served.get(day)
        assert all(day < self.withdrawn.get(version, date.max) for day, version in served.items())
        if self.today in served:
            # The day on which it stops being served is never a surprise.
            gap = next((day for day in DAYS if day > self.today and day not in served), None)
            assert gap is None or self.today < (self.document.retired_on or date.max) <= gap


@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(8))
def test_only_a_restore_brings_a_retired_text_back_and_no_retirement_is_hidden(seed, monkeypatch):
    timeline = Timeline(seed)
    monkeypatch.setattr(timezone, "localdate", lambda: timeline.today)
    steps = [timeline.load_new, timeline.load_again, timeline.retire] * 2
    steps += [timeline.restore, timeline.roll_back, timeline.undo_rollback, timeline.wait]
    timeline.load_new()

    for step in timeline.random.choices(steps, k=STEPS):
        with suppress(Conflict):
            step()
        timeline.check()
