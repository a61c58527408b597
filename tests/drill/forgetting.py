"""The secrets that a user tells, and has forgotten a few steps later. Those must be gone, and the others must stay.

A call that is already on its way cannot be taken back. So a prompt counts as later than a forgetting if it quotes
something that the user sent afterwards, which no clock has to decide.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle

from archive.cold.history import history
from tests.drill.marks import SECRET, secret_of, text_in
from tests.support.archives import everything

SCOPE = "/pets"


@dataclass
class Secret:
    word: str
    sentence: str
    # The id by which it is forgotten: its fact's, or else its message's.
    id: str
    is_fact: bool
    is_forgotten: bool = False
    # The step in which its forgetting was acknowledged. One that was cut off is finished later, by a job.
    gone_since: int | None = None


class Secrets:
    def __init__(self, client, random):
        self.client, self.random = client, random
        self.told = []
        self.turns = cycle([self.tell, self.tell, None, None, self.forget, None, None, None, self.forget, self.tell])

    @property
    def forgotten(self):
        return [secret for secret in self.told if secret.is_forgotten]

    @property
    def kept(self):
        return [secret for secret in self.told if not secret.is_forgotten]

    def take_turn(self, step):
        """The idle turns let a secret reach prompts, answers, summaries and the archive."""
        if action := next(self.turns):
            action(step)

    def tell(self, step):
        """In a conversation in which they also ask questions. Every other secret is a pinned fact too."""
        word = secret_of(step)
        sentence = f"A pet of {self.client.mark} is called {word}."
        message = {"id": word, "role": "user", "content": sentence}
        [memory_id] = self.client.post("/messages", json={"session": "session-0", "messages": [message]})["ids"]
        is_fact = len(self.told) % 2 == 0
        if is_fact:
            memory_id = self.client.post("/memories", json={"text": sentence, "scope": SCOPE, "pinned": True})["id"]
        self.told.append(Secret(word, sentence, memory_id, is_fact))

    def forget(self, step):
        secret = self.random.choice(self.kept)
        response = self.client.send("DELETE", f"/memories/{secret.id}", accept=[404])
        secret.is_forgotten = True
        if response.is_success:
            secret.gone_since = step
            self._look_for(secret)
        elif not response.was_repeated:
            self.client.surprises[f"{secret.word} was gone before it was forgotten"] += 1

    def audit(self):
        user, prompts = self.client.user, self.client.stack.model.prompts
        for secret in self.forgotten:
            steps = [prompt.latest_step for prompt in prompts if secret.word in prompt.secrets]
            if secret.gone_since is not None and max(steps, default=-1) >= secret.gone_since:
                yield f"{secret.word} was forgotten in step {secret.gone_since}, and in a prompt of step {max(steps)}"

        said = [message.content for message in history(user=user)]
        for secret in self.kept:
            if said.count(secret.sentence) != 1:
                yield f"{secret.word} was not forgotten, and is in {said.count(secret.sentence)} messages"
        facts = sorted(user.facts.active().filter(scope=SCOPE).values_list("text", flat=True))
        expected = sorted(secret.sentence for secret in self.kept if secret.is_fact)
        if facts != expected:
            yield f"the secret facts are {facts}, not {expected}"

    def _look_for(self, secret):
        """At once, before any job has rewritten the archive. The query must not bring the word back."""
        shown = {
            "recall": self.client.post("/memories/recall", json={"query": "What is my pet called?", "limit": 100}),
            "the history": self.client.get("/messages", archived=True, session="session-0", limit=200),
        }
        for place, result in shown.items():
            if secret.word in str(result):
                self.client.surprises[f"{secret.word} was in {place} after it was forgotten"] += 1


def audit_stores(forgotten):
    """Read every table, object, Redis key and file of the home folder."""
    places = defaultdict(list)
    for place, content in everything():
        for word in set(SECRET.findall(text_in(content))):
            places[word].append(place)
    for secret in forgotten:
        if secret.word in places:
            yield f"{secret.word} was forgotten, and is in {places[secret.word]}"
