"""A user's messages and facts. Each acknowledged one must exist once, and nobody else's may be among them."""

from collections import Counter
from contextlib import suppress

from django.db import connection

from archive.cold.history import history
from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.database import OUTAGES
from memory.management.base import to_json
from memory.recall import recall
from tests.drill.forgetting import SCOPE
from tests.drill.marks import foreign_marks, stamp


class Memories:
    def __init__(self, client, random):
        self.client, self.random = client, random
        self.messages, self.facts = [], {}

    def send_message(self, step):
        message = {"id": str(step), "role": "user", "content": f"Sent by {stamp(self.client.mark, step)}."}
        self.client.post("/messages", json={"session": "elsewhere", "messages": [message]})
        self.messages.append(message["content"])

    def log_message(self, step):
        """From Python, and so through Redis. A message that was refused is not acknowledged, and is not sent again."""
        entry = Entry(role="user", content=f"Logged by {stamp(self.client.mark, step)}.")
        with suppress(*OUTAGES):
            log_messages(conversation=get_conversation(user=self.client.user, session="logged"), entries=[entry])
            self.messages.append(entry.content)
        connection.close()

    def remember(self, step):
        key = self.random.choice(["desk", "locker"])
        self.facts[key] = f"The {key} of {self.client.mark} is number {step}."
        self.client.post("/memories", json={"text": self.facts[key], "key": key})

    def audit(self):
        user, mark = self.client.user, self.client.mark
        counts = Counter(message.content for message in history(user=user, traces=True))
        for content in self.messages:
            if counts[content] != 1:
                yield f"{content!r} exists {counts[content]} times"
        if marks := foreign_marks(mark, " ".join(counts)):
            yield f"their history holds {marks}"

        facts = sorted(user.facts.active().exclude(scope=SCOPE).values_list("key", "text"))
        if facts != sorted(self.facts.items()):
            yield f"the facts are {facts}, not {self.facts}"
        recalled = recall(user=user, query="desk locker message leave", limit=100)
        if marks := foreign_marks(mark, to_json(recalled)):
            yield f"recall gave them {marks}"
