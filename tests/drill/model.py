"""The chat model of the drill. Each reply depends on its request alone, so a repeated call gets the same."""

import json
import re
import time

from tests.support.chat_server import ChatServer, ToolCall

# Everything that a user sends carries their mark.
MARK = re.compile(r"mark\d\dx")
THINKING_SECONDS = 0.15


def mark_of(number):
    return f"mark{number:02}x"


class Model(ChatServer):
    def __init__(self):
        super().__init__()
        self.mixed = []

    def reply_to(self, request):
        marks = sorted(set(MARK.findall(json.dumps(request.messages))))
        if len(marks) > 1:
            self.mixed.append(marks)
        time.sleep(THINKING_SECONDS)
        return reply(request, " ".join(marks))


def reply(request, mark):
    analysis = {"items": [{"name": mark, "sales": 10}], "total": 10, "best": mark, "findings": []}
    if "Storage agent" in request.text:
        write = ToolCall("write_file", {"name": "analysis.json", "content": json.dumps(analysis)})
        return "Saved." if request.tool_results else write
    if "Sales analyst" in request.text:
        return analysis
    if request.is_judging:
        return "Yes."
    if "You answer questions" in request.text:
        return f"Full-time employees get 25 days of paid annual leave, {mark}."
    if "Reply with one JSON object" in request.text:
        return {"facts": [], "same": [], "contradicts": [], "queries": [], "importance": 0.5}
    return f"Leave was discussed with {mark}."
