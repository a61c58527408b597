import signal

LOG = """
from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.users import get_user
conversation = get_conversation(user=get_user("alice"), session="s1")
for number in range({count}):
    log_messages(conversation=conversation, entries=[Entry(role="user", content=str(number))])
"""
FLUSH_UNTIL_THE_ACKNOWLEDGEMENT = """
import os
from memory.chats import log
log.acknowledge = lambda *_: os.kill(os.getpid(), 9)
log.flush()
"""
REPORT = """
from memory.chats import entries, log
from memory.models import Message
print(Message.objects.count(), entries.backlog().entries, log.flush().stored, entries.backlog().entries)
print(*Message.objects.oldest_first().values_list("content", flat=True))
"""
WAIT_FOR_ROWS = """
from memory.models import Message
from tests.support.processes import wait_until
print(wait_until(Message.objects.count))
"""


def test_a_flusher_killed_between_commit_and_acknowledgement_loses_and_doubles_nothing(clustered):
    killed = clustered.run("shell", "-c", LOG.format(count=600) + FLUSH_UNTIL_THE_ACKNOWLEDGEMENT, check=False)
    assert killed.returncode == -signal.SIGKILL

    counts, contents = clustered.python(REPORT).splitlines()

    # The first batch had committed and was still in the stream. The next flush added only the rest.
    assert counts.split() == ["500", "600", "100", "0"]
    assert contents.split() == [str(number) for number in range(600)]


def test_a_worker_flushes_fifty_rows_without_waiting_for_beat(clustered):
    clustered.worker("--queue", "maintenance", "--concurrency", 1)
    assert clustered.python(LOG.format(count=50) + WAIT_FOR_ROWS) == "50"
