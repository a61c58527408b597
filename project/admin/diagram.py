"""Lays a Flow out as boxes and arrows, from the top down, with how far a run has come."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from memory.jobs.job import Status
from pipelines.runs.traces import Trace

WIDTH, HEIGHT = 200, 48
GAP_X, GAP_Y, MARGIN = 28, 52, 12
# Room at the side for each arrow that goes back up, or past a row.
LANE = 22
LABEL_ROOM = 110


@dataclass(frozen=True)
class StepBox:
    name: str
    # "succeeded", "running", "waiting", "failed" or "unreached".
    standing: str
    caption: str
    x: int
    y: int


@dataclass(frozen=True)
class StepArrow:
    path: str
    label: str
    x: int
    y: int
    is_taken: bool


@dataclass(frozen=True)
class Diagram:
    boxes: list[StepBox]
    arrows: list[StepArrow]
    width: int
    height: int


# From a step, to a step, and the router's label if it goes by one.
Link = tuple[str, str, str]


def diagram_of(steps: list[dict[str, Any]], trace: Trace) -> Diagram | None:
    if not steps:
        return None
    links = links_of(steps)
    rows = rows_of(steps, links)
    inner = max(map(len, rows)) * (WIDTH + GAP_X) - GAP_X
    boxes = {}
    for number, row in enumerate(rows):
        left = MARGIN + (inner - (len(row) * (WIDTH + GAP_X) - GAP_X)) // 2
        for place, step in enumerate(row):
            position = left + place * (WIDTH + GAP_X), MARGIN + number * (HEIGHT + GAP_Y)
            boxes[step["name"]] = StepBox(step["name"], *progress_of(step, trace), *position)
    arrows, side = [], MARGIN + inner
    for source, target, label in links:
        start, end = boxes[source], boxes[target]
        is_direct = end.y - start.y == HEIGHT + GAP_Y
        side += 0 if is_direct else LANE
        arrows.append(direct_arrow(start, end, label) if is_direct else arrow_around(start, end, label, side))
    width = side + MARGIN + (LABEL_ROOM if side > MARGIN + inner else 0)
    return Diagram(list(boxes.values()), arrows, width, len(rows) * (HEIGHT + GAP_Y) - GAP_Y + 2 * MARGIN)


def links_of(steps: list[dict[str, Any]]) -> list[Link]:
    names = {step["name"] for step in steps}
    routers = [step for step in steps if step["labels"] is not None]
    links: list[Link] = []
    for step in steps:
        for heard in step["after"]:
            senders = [router for router in routers if heard in router["labels"]]
            if heard in names and not senders:
                links.append((heard, step["name"], ""))
            else:
                # A label that no router is known to return is computed by one of them.
                links += [(router["name"], step["name"], heard) for router in senders or routers]
    return list(dict.fromkeys(links))


def rows_of(steps: list[dict[str, Any]], links: list[Link]) -> list[list[dict[str, Any]]]:
    """Each step lies below all that lead to it, except by way of a loop."""
    followers = defaultdict(list)
    for source, target, _label in links:
        followers[source].append(target)
    order: dict[str, None] = {}
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for follower in followers[name]:
                visit(follower)
            order[name] = None

    for step in sorted(steps, key=lambda step: not step["start"]):
        visit(step["name"])
    depths: Counter[str] = Counter()
    placed: set[str] = set()
    for name in reversed(order):
        placed.add(name)
        for follower in set(followers[name]) - placed:
            depths[follower] = max(depths[follower], depths[name] + 1)
    deepest = max(depths.values(), default=0)
    return [[step for step in steps if depths[step["name"]] == depth] for depth in range(deepest + 1)]


def progress_of(step: dict[str, Any], trace: Trace) -> tuple[str, str]:
    """The step's standing, and that in words. Its second turn in a loop is named NAME-2."""
    is_turn = re.compile(rf"{re.escape(step['name'])}(-\d+)?(/.*)?").fullmatch
    finished = {task.task for task in trace.tasks if is_turn(task.task) and "/" not in task.task}
    started = {event.detail for event in trace.events if event.kind == "step_started" and is_turn(event.detail)}
    if trace.approval and is_turn(trace.approval.task):
        return "waiting", _("Waiting for approval")
    if any("/" not in name for name in started - finished):
        if trace.status in (Status.RUNNING, Status.QUEUED):
            return "running", _("Running")
        return "failed" if trace.status == Status.FAILED else "unreached", _("Not finished")
    if finished:
        return "succeeded", _("Done") + (f" \N{MULTIPLICATION SIGN} {len(finished)}" if len(finished) > 1 else "")
    return "unreached", _("Needs all before it") if step["all"] else _("Not reached")


def direct_arrow(start: StepBox, end: StepBox, label: str) -> StepArrow:
    x1, y1, x2, y2 = start.x + WIDTH // 2, start.y + HEIGHT, end.x + WIDTH // 2, end.y
    middle = (y1 + y2) // 2
    path = f"M{x1} {y1}C{x1} {middle} {x2} {middle - 8} {x2} {y2 - 6}v5"
    return StepArrow(path, label, (x1 + 3 * x2) // 4 + 8, middle + 8, is_taken(start, end))


def arrow_around(start: StepBox, end: StepBox, label: str, side: int) -> StepArrow:
    """It keeps to the gaps between the rows, and to a lane of its own at the side."""
    y1, y2 = start.y + HEIGHT, end.y
    x1, x2 = start.x + WIDTH - 20, end.x + WIDTH - 20
    path = f"M{x1} {y1}v8H{side}V{y2 - 10}H{x2}v9"
    return StepArrow(path, label, side + 6, y2 + 10, is_taken(start, end))


def is_taken(start: StepBox, end: StepBox) -> bool:
    return start.standing != "unreached" and end.standing != "unreached"
