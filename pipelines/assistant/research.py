"""Getting an answer from the model: one short call, tools only where they can help, and then the check."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

from django.conf import settings
from django.template.loader import render_to_string
from django.utils import timezone

from memory.database import OUTAGES
from memory.knowledge.numbering import clause_key, named_clauses
from memory.text import estimate_tokens
from pipelines.assistant import intents
from pipelines.assistant.citations import (
    Finding,
    Rejected,
    Verdicts,
    check_reply,
    only_asks_back,
    personal_reply,
    quoted,
    says_not_covered,
    tells_of_the_user,
    whole_sentences,
)
from pipelines.assistant.models import Answer
from pipelines.assistant.questions import resent_history
from pipelines.assistant.support import Grounds
from pipelines.assistant.toolbox import OPEN_TOOLS, READING_TOOLS, Toolbox, written_call, written_out
from pipelines.assistant.wording import Wording
from pipelines.evidence import Evidence, describe, fitted
from pipelines.execution import Execution
from pipelines.journal.calls import CallResult
from pipelines.journal.scopes import HandBack, LimitReached, check_may_go_on
from pipelines.learning.context import gather
from pipelines.llm import chat
from pipelines.llm.client import endpoint, tokens_in
from pipelines.llm.replies import Unfinished
from pipelines.llm.retries import ModelUnavailable, PromptTooLong, wait_watchfully
from pipelines.models import Call
from pipelines.reminders.schedule import zone_of
from pipelines.runs.crews import ASSISTANT
from pipelines.runs.readings import POLICY_TOOL

RESEARCHER, JUDGE, WRITER = "Policy researcher", "Answer checker", "Report writer"
# A small model that begins to repeat itself would go on for minutes.
MAX_REPLY_TOKENS = 700
YES = re.compile(r"\W*(?:(?:answer|verdict)\W+)?(?:yes\b|是(?!否)|支持)", re.IGNORECASE)

Message = dict[str, Any]


# By our estimate. It stays under 1,000 by a tokenizer's count.
FIRST_PROMPT_TOKENS = 840
BRIEF_MEMORY_TOKENS = 320
# However long the question is, it gets this much of its clauses.
MIN_CLAUSE_TOKENS = 250
# A small model takes its figure from the wrong clause more often with each one that it is shown.
ALWAYS_SHOWN = 3
# A small model overlooks things. Where a close clause has this share of the question's words, it is not offered the
# reply "not covered", and if it gives it anyway the clause is quoted.
LIKELY_COVERED = 0.6
MAX_ROUNDS = 6
MAX_SHRINKS = 3
# An earlier answer is no source: its clause may have changed since.
ASSISTANTS_LINE = re.compile(r"^- (?:\[[\d-]+\] )?assistant: .*$|\bassistant: .*?(?=\buser: |$)", re.MULTILINE)


@dataclass
class Research:
    """One question's talk with the model, from the first prompt to the checked finding."""

    execution: Execution
    question: str
    evidence: Sequence[Evidence]
    day: date | None
    wording: Wording
    # Is given the answer so far, each time that more of it has passed the check.
    show: Callable[[Finding], None]
    # What the last prompt held, which is all that a reply may rest on.
    shown: list[Evidence] = field(default_factory=list)
    memory: str = ""
    verdicts: Verdicts = field(default_factory=dict)
    # The start of the reply that has been checked while the model went on writing.
    previewed: str = ""

    def __post_init__(self) -> None:
        self.wanted_tools = intents.tools_for(self.question)
        self.is_statement = intents.is_statement(self.question)
        self.coverage = max((item.coverage for item in self.evidence if item.is_close), default=0)
        self.toolbox = Toolbox(self.execution, self.day, self._first_tools())

    def finding(self) -> Finding:
        if self.is_statement and not self.wanted_tools and chat.capacity().is_small:
            # It would recite whatever clauses it was shown.
            return self._personal("")
        try:
            reply = self._reply()
            capacity = chat.capacity()
            could_search = capacity.takes_tools and not (capacity.is_small or self.toolbox.offered or self.is_statement)
            if could_search and says_not_covered(reply):
                self.toolbox.offered = [POLICY_TOOL, OPEN_TOOLS]
                reply = self._reply()
        except Unfinished as fault:
            self.execution.note("answer_rejected", str(fault))
            return quoted(self.evidence, reason=self.wording.unfinished.format(cause=fault), wording=self.wording)
        return self._checked(reply)

    def _first_tools(self) -> list[str]:
        """No tools, if the clauses look sufficient: some are close, and those refer to no clause that is missing."""
        if self.wanted_tools:
            return [POLICY_TOOL, *self.wanted_tools]
        if chat.capacity().is_small:
            return []
        close = [item for item in self.evidence if item.is_close]
        cited = {key for item in close for key in named_clauses(item.shown)}
        if close and cited <= {clause_key(item.clause.label) for item in close}:
            return []
        return [POLICY_TOOL, OPEN_TOOLS]

    def _reply(self) -> str:
        """A prompt that the server cannot take is sent again: shorter, or with its tools written out."""
        room, shrinks = chat.prompt_room(), 0
        while True:
            try:
                return self._converse(room, first=FIRST_PROMPT_TOKENS >> shrinks)
            except chat.ToolsRefused:
                continue
            except PromptTooLong:
                if shrinks == MAX_SHRINKS:
                    raise
                room, shrinks = min(chat.prompt_room(), room // 2), shrinks + 1

    def _converse(self, room: int, *, first: int) -> str:
        is_native = chat.capacity().takes_tools
        # The tool calls that a shorter prompt leads to again are replayed, so that none acts twice.
        self.execution.journal.scope.rewind(Call.Kind.TOOL)
        self.toolbox.found, self.toolbox.results = [], []
        messages = self._opening(room, first, is_native=is_native)
        for _ in range(MAX_ROUNDS):
            tools = self._tools() if is_native else []
            left = room - tokens_in({"messages": messages, "tools": tools})
            if left < 0 and len(messages) > 2:
                break
            turn = consult(self.execution, messages, agent=RESEARCHER, tools=tools, show=self._preview)
            written = written_call(turn.text) if self.wanted_tools and not is_native else None
            if not turn.tool_calls and not written:
                return turn.text
            messages = [*messages, turn.message, *self._results(turn.tool_calls, written, tokens=left // 2)]
        last = {"role": "user", "content": "Use no more tools. Answer now, from what you have."}
        return consult(self.execution, [*messages, last], agent=RESEARCHER, show=self._preview).text

    def _opening(self, room: int, first: int, *, is_native: bool) -> list[Message]:
        tools = self._tools() if is_native or self.wanted_tools else []
        is_small = chat.capacity().is_small
        template = "brief_answer" if is_small else "answer"
        if self.wanted_tools or self.is_statement:
            template = "task"
        # A request about the user's own affairs needs more of what is remembered than a question on a rule does.
        budget = room // 2 if self.wanted_tools else min(first, room)
        for_memory = budget // 2 if self.wanted_tools else budget * BRIEF_MEMORY_TOKENS // FIRST_PROMPT_TOKENS
        self.memory = self._recall(min(for_memory, settings.CREWKEEP_CONTEXT_TOKENS))
        write = partial(
            prompt,
            template,
            question=self.question,
            memory=self.memory,
            language=self.wording.language_of(self.question),
            day=self.day and self.day.isoformat(),
            now=self._local_time() if tools else "",
            tools=bool(tools),
            is_covered=self.coverage >= LIKELY_COVERED,
            written_tools="" if is_native else written_out(tools),
        )
        used = tokens_in({"messages": write(clauses=" "), "tools": tools if is_native else []})
        wanted = [
            item for rank, item in enumerate(self.evidence) if rank < ALWAYS_SHOWN or (item.is_close and not is_small)
        ]
        least = MIN_CLAUSE_TOKENS * first // FIRST_PROMPT_TOKENS
        self.shown = fitted(wanted, max(min(budget - used, first), least))
        return write(clauses=describe(self.shown, day=self.day, is_bare=is_small))

    def _tools(self) -> list[dict[str, Any]]:
        """Most questions are offered none."""
        return self.toolbox.schemas if self.toolbox.offered else []

    def _local_time(self) -> str:
        """When the user asked, by their own clock. A model needs it to fill in a tool's dates."""
        asked_at = timezone.localtime(self.execution.run.created_at, zone_of(self.execution.user))
        return f"{asked_at:%A %Y-%m-%d %H:%M %Z}"

    def _recall(self, tokens: int) -> str:
        run = self.execution.run
        options: dict[str, Any] = {"query": self.question, "tokens": tokens, "is_brief": not self.wanted_tools}

        def produce() -> dict[str, Any]:
            context = gather(
                user=run.user,
                conversation=run.conversation,
                run_id=run.pk,
                history=resent_history(run),
                crew=ASSISTANT,
                **options,
            )
            return asdict(context)

        self.execution.journal.scope.rewind(Call.Kind.RECALL)
        return str(self.execution.record(Call.Kind.RECALL, "context", options, produce)["text"])

    def _results(self, calls: list[dict[str, Any]], written: dict[str, Any] | None, *, tokens: int) -> list[Message]:
        if written:
            result = self.toolbox.use(written["tool"], written.get("arguments"), tokens=tokens)
            return [{"role": "user", "content": f"The tool returned: {result}"}]
        results = []
        for call in calls:
            function = call.get("function") or {}
            result = self.toolbox.use(str(function.get("name")), function.get("arguments"), tokens=tokens // len(calls))
            results.append({"role": "tool", "tool_call_id": call.get("id"), "content": result})
        return results

    def _preview(self, growing: str) -> None:
        """Put the whole sentences so far through the check that the finished reply will get, and show what passes."""
        start = whole_sentences(growing).strip()
        if start == self.previewed or self.is_statement or self._lacks_reminder():
            return
        self.previewed, grounds = start, self._grounds()
        if says_not_covered(start) or self._is_wholly_personal(start, grounds):
            return
        # The reply is being paid for, so nothing may abandon it. The final check meets the same error again.
        with suppress(Rejected, HandBack, LimitReached, ModelUnavailable, *OUTAGES):
            self.show(self._check(start, grounds, note=lambda fault: None))

    def _grounds(self) -> Grounds:
        close = {item.number for item in self.shown if item.is_close}
        seen = [*self.shown, *self.toolbox.found]
        clauses = {item.number: replace(item, is_close=item.number in close) for item in seen}
        personal = "\n".join([self.memory.partition("\n")[2], *(text for _, text in self.toolbox.results)])
        return Grounds(list(clauses.values()), self.question, ASSISTANTS_LINE.sub("", personal))

    def _check(self, reply: str, grounds: Grounds, *, note: Callable[[str], None]) -> Finding:
        ask_model = partial(judge, self.execution, self.question)
        return check_reply(reply, grounds, judge=ask_model, note=note, verdicts=self.verdicts)

    def _is_personal(self) -> bool:
        return bool(self.wanted_tools or self.is_statement or self.toolbox.results)

    def _is_wholly_personal(self, reply: str, grounds: Grounds) -> bool:
        is_wholly_own = estimate_tokens(_own_part(reply, grounds)) >= estimate_tokens(reply.strip())
        return is_wholly_own and (self._is_personal() or tells_of_the_user(reply, grounds))

    def _checked(self, reply: str) -> Finding:
        grounds = self._grounds()
        if says_not_covered(reply) and not self.is_statement and not self._actions_taken():
            return self._admitting_no_reminder(self._not_covered())
        if not self._is_wholly_personal(reply, grounds):
            note = partial(self.execution.note, "sentence_withheld")
            try:
                return self._admitting_no_reminder(self._check(reply, grounds, note=note))
            except Rejected as fault:
                self.execution.note("answer_rejected", str(fault))
        own = _own_part(reply, grounds)
        is_wanted = self._is_personal() or only_asks_back(reply) or tells_of_the_user(own, grounds)
        if self.is_statement or self._actions_taken() or (own and is_wanted):
            return self._personal(own)
        return self._admitting_no_reminder(quoted(self.evidence, reason=self.wording.unchecked, wording=self.wording))

    def _not_covered(self) -> Finding:
        if chat.capacity().is_small and self.coverage >= LIKELY_COVERED:
            return quoted(self.evidence, reason=self.wording.overlooked, wording=self.wording)
        return Finding(Answer.Basis.NOT_COVERED, self.wording.not_covered)

    def _actions_taken(self) -> list[str]:
        return [text for name, text in self.toolbox.results if name not in READING_TOOLS]

    def _lacks_reminder(self) -> bool:
        return "set_reminder" in self.wanted_tools and "set_reminder" not in dict(self.toolbox.results)

    def _personal(self, text: str) -> Finding:
        # A model says that it has set a reminder, whether or not it has.
        text = self.wording.no_reminder if self._lacks_reminder() else text or self.wording.noted
        return Finding(Answer.Basis.PERSONAL, f"{text}\n\n{self.wording.personal}")

    def _admitting_no_reminder(self, finding: Finding) -> Finding:
        if not self._lacks_reminder():
            return finding
        return Finding(finding.basis, self.wording.no_reminder + self.wording.gap + finding.text, finding.quotes)


@dataclass(frozen=True)
class ModelTurn:
    text: str
    tool_calls: list[dict[str, Any]]
    # As it is sent back, with whatever the provider wants to see again.
    message: Message


def prompt(template: str, **context: Any) -> list[Message]:
    """A small model does better with no system message."""
    roles = {"user": template} if chat.capacity().is_small else {"system": "system", "user": template}
    texts = {role: render_to_string(f"assistant/{name}.txt", context).strip() for role, name in roles.items()}
    return [{"role": role, "content": text} for role, text in texts.items()]


def consult(
    execution: Execution,
    messages: Sequence[Message],
    *,
    agent: str,
    tools: Sequence[Any] = (),
    show: Callable[[str], None] | None = None,
) -> ModelTurn:
    """One call to the chat model. It is journalled, so a run that resumes does not pay for it twice.

    `show` is given the text so far while the model writes, and may consult the model itself.
    """
    request: dict[str, Any] = {"messages": list(messages)} | ({"tools": list(tools)} if tools else {})
    scope = execution.journal.scope

    def wait(seconds: float, reason: str) -> None:
        execution.note("model_retry", f"{reason} Trying again in {seconds:.1f} s.")
        wait_watchfully(seconds, check=partial(execution.journal.check_before_call, Call.Kind.MODEL))

    def show_beside_the_call(text: str) -> None:
        # A judging call that `show` makes is journalled beside this call, not inside it, under its own agent.
        if show:
            with scope.enter():
                show(text)

    def produce() -> CallResult:
        # Thinking models loop at temperature 0, and their thoughts count towards the length.
        limits: dict[str, Any] = {} if chat.capacity().may_think else {"temperature": 0, "max_tokens": MAX_REPLY_TOKENS}
        if limits and agent == JUDGE:
            limits["stop"] = [".", ","]
        watch = partial(check_may_go_on, execution.lease)
        reply = chat.send(request | limits, wait=wait, watch=watch, show=show_beside_the_call if show else None)
        result: dict[str, Any] = {"text": reply.text}
        if reply.tool_calls:
            result = {"tool_calls": reply.tool_calls, "thoughts": reply.thoughts}
        # Estimated where the server reports none, so that a budget still holds.
        written = reply.completion_tokens or estimate_tokens(json.dumps(result, ensure_ascii=False))
        return CallResult(result, Call.Outcome.OK, reply.prompt_tokens or tokens_in(request), written)

    call = execution.journal.call
    result = call(Call.Kind.MODEL, endpoint().model, request, produce, known_as="configured", agent=agent).result
    text, calls = result.get("text", ""), result.get("tool_calls", [])
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} | result["thoughts"] if calls else {})
    return ModelTurn(text, calls, message)


def judge(execution: Execution, question: str, quote: str, claim: str) -> bool:
    """Anything but a plain yes is a no."""
    content = render_to_string("assistant/judge.txt", {"quote": quote, "question": question, "claim": claim}).strip()
    try:
        return YES.match(consult(execution, [{"role": "user", "content": content}], agent=JUDGE).text) is not None
    except (Unfinished, PromptTooLong):
        return False


def _own_part(reply: str, grounds: Grounds) -> str:
    return "" if says_not_covered(reply) else personal_reply(reply, grounds)
