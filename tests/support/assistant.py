"""Talks to the real policy assistant, with a scripted model behind it."""

import uuid
from collections import deque

from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.recall import recall
from memory.users import OPERATOR
from pipelines.assistant.questions import ask
from tests.support.chat_server import Failure, ToolCall

POLICY = """Article 1 Leave
Employees get 20 days of annual leave.

Article 2 Hotels
A night in a hotel may cost 300 dollars.

第三条 报销
单笔报销超过5000元的，须经总经理批准。
"""
LEAVE, HOTEL, LIMIT = (
    "Employees get 20 days of annual leave.",
    "A night in a hotel may cost 300 dollars.",
    "单笔报销超过5000元的",
)
DOWN = Failure(400, "The model is down.")


class Assistant:
    def __init__(self, model):
        self.model = model
        self.replies, self.learned = deque(), []
        model.default = self.reply

    def load(self, text=POLICY, filename="rules.txt", **options):
        [outcome] = ingest(content=text.encode(), filename=filename, user=OPERATOR, **options)
        assert outcome.status == "ready", outcome.error

    def ask(self, user, question, *replies, session="", learn=(), report=""):
        """Each reply is a text, a pair of a text and the words that it cites, a ToolCall or a Failure."""
        self.replies, self.learned = deque(replies or ["Noted."]), learn
        run = ask(user=user, question=question, session=session or uuid.uuid4().hex, report=report)
        drain()
        run.refresh_from_db()
        return run

    def reply(self, request):
        if "You keep the long-term memory" in request.text:
            return self.learned if isinstance(self.learned, Failure) else {"facts": list(self.learned)}
        if "Compare a new statement" in request.text:
            return {"same": [], "contradicts": []}
        if "Summarise a conversation" in request.text:
            return " ".join(request.messages[-1]["content"].split())
        if "Write the part of a report" in request.text:
            return "Nothing is to be added."
        if request.is_judging:
            return "Yes."
        reply = self.replies.popleft() if self.replies else "Noted."
        reply = reply(request) if callable(reply) else reply
        if not isinstance(reply, tuple):
            return reply
        text, quote = reply
        before = request.text.rpartition("Text")[2].partition(quote)[0]
        number = before.rpartition("\n[")[2].partition("]")[0]
        return f"{text} [{number}]"

    def everything_a_model_gets(self, user, about, *, sessions=("",)):
        """The prompts and tool results of new questions that look everywhere, and what a recall finds."""
        first = len(self.model.requests)
        for session in sessions:
            tools = [
                ToolCall("recall", {"query": about}),
                ToolCall("search_conversations", {"query": about}),
                ToolCall("list_files"),
                *(ToolCall("read_file", {"name": file.key}) for file in user.artifacts.all()[:2]),
            ]
            assert self.ask(user, "Tell me all.", *tools, "That is all.", session=session).status == "succeeded"
        # The tool calls' own arguments are left out, since they name what is looked for.
        prompts = [request.text for request in self.model.requests[first:]]
        return "\n".join([*prompts, *(hit.text for hit in recall(user=user, query=about, limit=500, log=False))])
