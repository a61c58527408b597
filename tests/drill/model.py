"""The chat model of the drill. Each reply depends on its request alone, so a repeated call gets the same."""

import json
import threading
import time
from dataclasses import dataclass

from tests.drill.marks import MARK, SECRET, STAMP
from tests.support.chat_server import ChatServer, Pieces, ToolCall

THINKING_SECONDS = 0.15


@dataclass(frozen=True)
class Prompt:
    """What the audit needs to know of a request."""

    marks: frozenset[str]
    secrets: frozenset[str]
    # The last of the user's steps that it quotes. It was written after that step began.
    latest_step: int


class Model(ChatServer):
    def __init__(self):
        super().__init__()
        self.prompts = []
        self.awake = threading.Event()
        self.awake.set()

    def freeze(self):
        """Go on accepting requests, but answer none, and stop in the middle of the replies that have begun."""
        self.awake.clear()

    def thaw(self):
        self.awake.set()

    def think(self):
        time.sleep(THINKING_SECONDS)
        self.awake.wait()

    def reply_to(self, request):
        text = json.dumps(request.messages)
        latest_step = max(map(int, STAMP.findall(text)), default=-1)
        prompt = Prompt(frozenset(MARK.findall(text)), frozenset(SECRET.findall(text)), latest_step)
        self.prompts.append(prompt)
        self.think()
        # It repeats every secret that it is given, so that forgetting has copies to find.
        return self.reply(request, " ".join(sorted(prompt.marks | prompt.secrets)))

    def reply(self, request, echo):
        analysis = {"items": [{"name": echo, "sales": 10}], "total": 10, "best": echo, "findings": []}
        if "Storage agent" in request.text:
            write = ToolCall("write_file", {"name": "analysis.json", "content": json.dumps(analysis)})
            return "Saved." if request.tool_results else write
        if "Sales analyst" in request.text:
            return analysis
        if request.is_judging:
            return "Yes."
        if "You answer questions" in request.text:
            first = f"Full-time employees like {echo} get 25 days of paid annual leave. Up to"
            return Pieces(first, self.think, " five unused days carry over.")
        if "Reply with one JSON object" in request.text:
            return {"facts": [], "same": [], "contradicts": [], "queries": [], "importance": 0.5}
        return f"Leave was discussed with {echo}."
