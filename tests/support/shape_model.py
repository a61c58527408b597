"""The chat model for the crews in `shapes.py`. Each reply depends on the request alone, as at temperature 0."""

import hashlib
import re
import threading
from collections import Counter
from pathlib import Path

from tests.support.chat_server import ToolCall

SHAPES_FILE = Path(__file__).with_name("shapes.py")
# Each shape's calls in an undisturbed run, tools and callbacks included, and how many can be in flight at once.
SHAPES = {
    "plain": (7, 1),
    "typed": (9, 1),
    "hierarchical": (8, 1),
    "parallel": (9, 2),
    "conditional": (7, 1),
    "own_model": (6, 2),
    "text_tools": (5, 1),
    "planned": (7, 1),
    "long_result": (4, 1),
    "Clocked": (5, 1),
}
# The same for each Flow, when every draft is approved, and its output.
FLOWS = {
    "Routed": (10, 1, "Count"),
    "Forked": (11, 2, '[\n  "left",\n  "right",\n  2\n]'),
    "Looped": (8, 1, "3"),
    "Reviewed": (4, 1, "Draft1"),
}

TALLY = ToolCall("tally", {"label": "sheep"})
BOOK = ToolCall("calendar", {"day": 5})
# What the model says at each turn of a task, by the task's first word. After that comes its final answer.
TURNS = {
    # The same call twice: a journal that knew calls by their request alone would swallow the second.
    "Count": [TALLY, TALLY],
    "Book": [BOOK],
    "Juggle": [[TALLY, BOOK]],
    "Judge": [{"title": "fair", "due": "2030-01-02"}],
    "Delegate": [ToolCall("delegate_work_to_coworker", {"task": "Count them.", "context": "", "coworker": "Clerk"})],
    "Act": [
        'Thought: count\nAction: tally\nAction Input: {"label": "sheep"}',
        'Thought: book\nAction: calendar\nAction Input: {"day": 5}',
    ],
    "Dump": [ToolCall("dump")],
    "Ensure": [{"valid": True, "feedback": None}],
    "Based": [{"list_of_plans_per_task": [{"task_number": 1, "task": "Count", "plan": " Go slowly."}]}],
}


def source(shape):
    return f"{SHAPES_FILE.with_name('flow_shapes.py') if shape in FLOWS else SHAPES_FILE}:{shape}"


def task_of(request):
    """The first word of the request's task, or the whole of a side effect."""
    found = re.search(r"Current Task:\s*(\w+)", request.text)
    return found[1] if found else request.text


def reply(request):
    task, turn = task_of(request), sum(message["role"] == "assistant" for message in request.messages)
    if turn < len(TURNS.get(task, [])):
        return TURNS[task][turn]
    if task == "Dump" and turn == 1:
        path = re.search(r"relative file path `(.+?)`", request.text)[1]
        return ToolCall(request.tools[-1], {"file_path": path, "start_line": 2000, "line_count": 2})
    if task == "Revise" and "That is a draft." not in request.text:
        return "a draft"
    # The answer depends on all that led to it, so equal outputs mean equal histories.
    answer = f"{task} {hashlib.sha256(request.text.encode()).hexdigest()[:8]}"
    return f"Thought: done\nFinal Answer: {answer}" if task == "Act" else answer


def look_up_times(calls):
    """A model for the shape `looking`."""
    return lambda request: (
        ToolCall("look_up", {"number": done}) if (done := len(request.tool_results)) < calls else "Done."
    )


def effects(server):
    return Counter(request.text for request in server.requests if request.body["model"] == "effect")


class Saboteur:
    """Answers as `reply` does, but lets `strike` hit the worker during the chosen calls.

    Calls are numbered from 1 as they are answered, so a call that is struck comes again under the same number.
    """

    def __init__(self, strike, *, at):
        self.strike, self.targets = strike, set(at)
        self.answered = self.strikes = 0
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            if self.answered + 1 in self.targets:
                self.targets.remove(self.answered + 1)
                self.strike()
                self.strikes += 1
            else:
                self.answered += 1
        return reply(request)
