"""Random statements, questions, merges, forgets, archives and restores by several users, through the real assistant.

Each statement and question has a code of its own. The model repeats codes from its prompt, in words of its own.
"""

import random
import re
from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from archive.archiving import archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup
from archive.cold.messages import restore
from memory.facts.editing import merge, pin
from memory.facts.forgetting import forget
from memory.jobs.worker import drain
from memory.users import get_user
from pipelines.learning.summaries import summarise
from tests.support.archives import contents, places_with
from tests.support.assistant import DOWN, LEAVE
from tests.support.chat_server import ToolCall

CODE = re.compile(r"zq\d{3}x")
THINGS = ["locker", "badge", "desk", "bicycle"]


class World:
    """Keeps its own account of what must be there, and of what must be gone."""

    def __init__(self, assistant, settings, seed):
        self.assistant, self.settings, self.rng = assistant, settings, random.Random(seed)
        self.users = [get_user(name) for name in ("ann", "张三")]
        self.numbers = count(100)
        self.forgotten = set()
        # For each fact's code, its sentence. For each message that must stay, its user and its text.
        self.sentences, self.staying = {}, []
        self.saved = None
        self.checked = 0

    def code(self):
        return f"zq{next(self.numbers)}x"

    def session(self):
        return self.rng.choice("abc")

    def state(self, user):
        code, thing = self.code(), self.rng.choice(THINGS)
        self.sentences[code] = (user, f"My {thing} is {code}.")
        said = self.sentences[code][1]
        self.assistant.ask(user, said, self.answer, session=self.session(), learn=[f"The user's {thing} is {code}"])
        self.staying.append((user, said))

    def repeat_in_vain(self, user):
        if own := [
            said for code, (owner, said) in self.sentences.items() if owner == user and code not in self.forgotten
        ]:
            self.assistant.ask(user, f"{self.rng.choice(own)} Any news?", DOWN, session=self.session())

    def question(self, user):
        question = f"How much leave for {self.rng.choice(THINGS)} case {self.code()}?"
        tools = [
            ToolCall("search_conversations", {"query": self.rng.choice(THINGS)}),
            lambda request: ToolCall("append_core_note", {"label": "task", "text": self.echo(request)}),
            lambda request: ToolCall("set_reminder", {"text": self.echo(request), "in_minutes": 5}),
            ToolCall("list_files"),
        ]
        replies = [*self.rng.sample(tools, self.rng.randrange(2)), self.answer]
        run = self.assistant.ask(user, question, *replies, session=self.session(), report=self.rng.choice(["", "md"]))
        assert run.status == "succeeded", run.error
        self.staying += [(user, question), (user, run.output)]

    def echo(self, request):
        known = sorted(set(CODE.findall(request.text)) & self.sentences.keys())
        return f"Mind {' with '.join(self.rng.sample(known, min(len(known), self.rng.randrange(3))))} here."

    def answer(self, request):
        """One sentence, since a second that no clause supports would not be shown."""
        text = f"{self.echo(request)[:-1]} for {self.code()}"
        return (f"{text} with your 20 days of annual leave.", LEAVE) if LEAVE in request.text else f"Noted: {text}."

    def facts(self, user):
        return sorted(user.facts.all(), key=lambda fact: fact.text)

    def merge(self, user):
        if len(active := [fact for fact in self.facts(user) if fact.state == "active"]) > 1:
            survivor = merge(user=user, fact_ids=[fact.pk for fact in self.rng.sample(active, 2)])
            pin(user=user, fact_id=survivor.pk)

    def forget(self, user):
        if not (facts := self.facts(user)):
            return
        fact = self.rng.choice(facts)
        going, merged = set(), [fact]
        while merged:
            going |= {CODE.search(each.text)[0] for each in merged}
            merged = [each for each in facts if each.merged_into in merged]
        others = {each.pk for each in facts if CODE.search(each.text)[0] not in going}

        forget(user=user, id=fact.pk)

        assert {each.pk for each in self.facts(user)} == others
        self.forgotten |= going
        self.check()

    def summarise(self, user):
        for conversation in user.conversations.order_by("session"):
            summarise(conversation=conversation)

    def archive(self, user):
        days = self.rng.choice([0, 90])
        self.settings.CREWKEEP_CHAT_RETENTION_DAYS = self.settings.CREWKEEP_RUN_RETENTION_DAYS = days
        archive()

    def unarchive(self, user):
        restore(first=timezone.localdate() - timedelta(1), last=timezone.localdate(), user=user)

    def back_up(self, user):
        self.saved = backup().key, list(self.staying)

    def restore(self, user):
        if self.saved:
            restore_backup(key=self.saved[0])
            self.staying = list(self.saved[1])

    def check(self):
        """No prompt since the last check, and no history now, holds a code that had been forgotten by then."""
        for user in self.users:
            said = contents(user)
            assert self.forgotten.isdisjoint(CODE.findall(" ".join(said)))
            bystanders = [
                text for owner, text in self.staying if owner == user and self.forgotten.isdisjoint(CODE.findall(text))
            ]
            assert [text for text in bystanders if text not in said] == []

    def step(self, action):
        first, forgotten = len(self.assistant.model.requests), set(self.forgotten)
        action(self.rng.choice(self.users))
        prompts = " ".join(request.text for request in self.assistant.model.requests[first:])
        assert forgotten.isdisjoint(CODE.findall(prompts))
        self.checked += bool(forgotten and prompts)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(2, 21))])
def test_no_forgotten_code_reaches_a_prompt_and_no_bystander_goes_missing(assistant, settings, seed):
    world = World(assistant, settings, seed)
    talk = [world.state, world.question] * 5 + [world.repeat_in_vain, world.merge, world.summarise] * 2
    upkeep = [world.forget] * 3 + [world.archive, world.archive, world.unarchive, world.back_up, world.restore]
    for _ in range(2):
        for action in world.rng.sample(talk + upkeep, len(talk + upkeep)):
            world.step(action)
        world.check()
    drain()

    assert world.checked > 3
    for code in world.forgotten:
        assert [place for place in places_with(code) if "backups/" not in place] == []
