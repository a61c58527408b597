"""How much slower the admin's lists open with 1,000,000 messages and 200,000 facts than with 1,000 of each."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from benchmarks.databases import new_database, settle, using
from benchmarks.harness import Figure, seconds
from memory.models import Conversation, Fact, Memory, Message

SMALL, MESSAGES, FACTS = 1000, 1_000_000, 200_000
USERS = 1000
ROUNDS = 15
LISTS = {
    "messages": "/admin/memory/message/",
    "facts": "/admin/memory/fact/",
    "active facts": "/admin/memory/fact/?state=active",
    "conversations": "/admin/memory/conversation/",
}
# The same page whatever the tables hold, so it tells how busy the machine is at each moment.
YARDSTICK = "/admin/auth/user/"


def measure(data: Path) -> Iterator[Figure]:
    with new_database() as database, using(database):
        yield from compare_lists()


def compare_lists() -> Iterator[Figure]:
    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.create_superuser("operator"))
    users = User.objects.bulk_create(User(username=f"user-{number}") for number in range(USERS))
    memories = Memory.objects.bulk_create(Memory(user=user) for user in users)

    fill(memories, messages=SMALL, facts=SMALL, a_conversation=1)
    small = {name: relative_time(client, url) for name, url in LISTS.items()}
    fill(memories, messages=MESSAGES - SMALL, facts=FACTS - SMALL, a_conversation=20)
    for name, url in LISTS.items():
        (large, took), (base, before) = relative_time(client, url), small[name]
        detail = f"{took * 1000:.0f} ms against {before * 1000:.0f} ms"
        yield Figure(f"List of {name}, large against small", large / base, at_most=3, detail=detail)


def fill(memories: list[Memory], *, messages: int, facts: int, a_conversation: int) -> None:
    now = timezone.now()
    for start in range(0, messages // a_conversation, USERS):
        made = Conversation.objects.bulk_create(
            Conversation(user_id=memory.user_id, session=f"{a_conversation}-{start}")  # type: ignore[misc]
            for memory in memories[: messages // a_conversation - start]
        )
        Message.objects.bulk_create(
            Message(conversation=each, user_id=each.user_id, role="user", content="How much leave is left? " * 5)
            for each in made
            for _ in range(a_conversation)
        )
    for round_number in range(facts // USERS):
        Fact.objects.bulk_create(
            Fact(memory=memory, user_id=memory.user_id, text=f"Fact {round_number}.", valid_from=now, stated_at=now)
            for memory in memories
        )
    settle()


def relative_time(client: Client, url: str) -> tuple[float, float]:
    """The page's median time in yardsticks, and in seconds."""

    def open_page(address: str) -> None:
        if (status := client.get(address).status_code) != 200:
            raise RuntimeError(f"{address} answered {status}.")

    pairs = [(seconds(partial(open_page, url)), seconds(partial(open_page, YARDSTICK))) for _ in range(ROUNDS)]
    return median(page / yardstick for page, yardstick in pairs), median(page for page, _ in pairs)
