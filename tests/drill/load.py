"""What the users send, and the record of what Crewkeep acknowledged."""

import random
import time
from collections import Counter
from contextlib import suppress

import httpx
from django.db import connection

from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.database import OUTAGES
from tests.drill.model import mark_of

PATIENCE_SECONDS = 120


class Person:
    """One user. Like any careful client, it repeats a request until the answer is not a 503."""

    def __init__(self, number, user, token, url, seed):
        self.mark, self.user = mark_of(number), user
        self.http = httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {token}"}, timeout=60)
        self.random = random.Random(f"{seed} {number}")
        self.runs, self.messages, self.facts, self.notices = {}, [], {}, {}
        self.surprises = Counter()

    def step(self, number):
        """Submit one run, and perhaps something else."""
        key, session = {"Idempotency-Key": f"step-{number}"}, f"session-{number % 3}"
        if self.random.random() < 0.75:
            question = f"How many days of paid annual leave do full-time employees get? ({self.mark}, {number})"
            body = {"question": question, "session": session, "report": self.random.choice(["", "md", "docx"])}
            self.runs[self.post("/ask", json=body, headers=key)["run"]] = body
        else:
            body = {"crew": "sales-analysis", "inputs": {"figures": f"{self.mark} 10"}, "session": session}
            self.runs[self.post("/runs", json=body, headers=key)["run"]] = body
        self.random.choices([self.send_message, self.log_message, self.remember, self.upload], [3, 3, 3, 1])[0](number)

    def send_message(self, number):
        message = {"id": str(number), "role": "user", "content": f"Sent message {number} of {self.mark}."}
        self.post("/messages", json={"session": "elsewhere", "messages": [message]})
        self.messages.append(message["content"])

    def log_message(self, number):
        """Through the stream. A message that was refused is not acknowledged, and is not sent again."""
        entry = Entry(role="user", content=f"Logged message {number} of {self.mark}.")
        with suppress(*OUTAGES):
            log_messages(conversation=get_conversation(user=self.user, session="logged"), entries=[entry])
            self.messages.append(entry.content)
        connection.close()

    def remember(self, number):
        key = self.random.choice(["desk", "locker"])
        self.facts[key] = f"The {key} of {self.mark} is number {number}."
        self.post("/memories", json={"text": self.facts[key], "key": key})

    def upload(self, number):
        # Documents are for everybody, so they carry no mark.
        name, text = f"parking-{self.user.pk}.md", f"Lot {self.user.pk} closes on day {number}."
        self.post("/documents", files={"file": (name, f"# Parking\n{text}".encode())}, params={"wait": 0})
        self.notices.setdefault(name, []).append(text)

    def post(self, path, **request):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                response = self.http.post(path, **request)
            except httpx.TransportError as error:
                self.surprises[f"{path} raised {type(error).__name__}"] += 1
            else:
                if response.is_success:
                    return response.json()
                if response.status_code != 503:
                    self.surprises[f"{path} answered {response.status_code}: {response.text[:200]}"] += 1
            time.sleep(0.5)
        raise TimeoutError(f"{path} was refused for {PATIENCE_SECONDS} s: {list(self.surprises)}")
