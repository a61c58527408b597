"""An answer in OpenAI's forms: one completion, or its chunks."""

from collections.abc import AsyncIterator
from typing import Any

from memory.jobs import Status
from pipelines.assistant.answers import Exchange
from pipelines.assistant.asking import CREW
from pipelines.assistant.models import Answer
from pipelines.assistant.wording import wording_for
from pipelines.models import Run, Update
from project.streams.events import SIGN_OF_LIFE, event
from project.streams.following import Ending, Follower, Refused
from project.web.guards.refusals import openai_error

DONE = "data: [DONE]\n\n"


def envelope(run: Run, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.pk}", "object": kind, "created": int(run.created_at.timestamp()), "model": CREW}


def usage_of(end: Ending) -> dict[str, int]:
    return {name: getattr(end.usage, name) for name in ("prompt_tokens", "completion_tokens", "total_tokens")}


def refusal_of(end: Ending | Refused | None, run: Run) -> Refused:
    """Why there is no answer."""
    if isinstance(end, Refused):
        return end
    if end is None:
        return Refused(503, f"The server is stopping. The answer will be at /api/v1/answers/{run.pk}.")
    return Refused(409, "The run was cancelled.") if end.status == Status.CANCELLED else Refused(503, end.error)


def answer_in(end: Ending | Refused | None) -> Exchange | None:
    return end.answer if isinstance(end, Ending) and end.status == Status.SUCCEEDED else None


def with_sources(exchange: Exchange) -> str:
    """As Markdown. Quoted clauses have named their sources already."""
    wording = wording_for(exchange.question)
    sources: dict[int, list[str]] = {}
    for cited in exchange.citations if exchange.basis != Answer.Basis.QUOTED else ():
        name = wording.name_source(cited.document, cited.version, cited.clause, cited.page, ocr=cited.ocr)
        sources.setdefault(cited.number, [f"[{cited.number}] {name}"]).append(f"> {' '.join(cited.quote.split())}")
    heading = [f"**{wording.sources}**"] if sources else []
    return "\n\n".join([exchange.answer, *heading, *("\n".join(lines) for lines in sources.values())])


def completion(run: Run, end: Ending, exchange: Exchange) -> dict[str, Any]:
    message = {"role": "assistant", "content": with_sources(exchange), "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
    return envelope(run, "chat.completion") | {"choices": [choice], "usage": usage_of(end), "crewkeep": exchange}


class Chunks:
    """The protocol can only add text. So text that is taken back gets a notice, unless it simply comes again."""

    def __init__(self, run: Run, *, with_usage: bool) -> None:
        self.run = run
        self.with_usage = with_usage
        self.sent = ""

    async def follow(self, follower: Follower) -> AsyncIterator[str]:
        yield self.chunk({"role": "assistant", "content": ""})
        text = ""
        async for batch in follower.batches():
            for news in batch.news:
                if news.kind in (Update.Kind.SENTENCE, Update.Kind.DISCARD):
                    text = text + news.data["text"] if news.kind == Update.Kind.SENTENCE else ""
            yield SIGN_OF_LIFE if self.sent.startswith(text) else self.up_to(text)
        yield self.closing(follower.end)

    def closing(self, end: Ending | Refused | None) -> str:
        exchange = answer_in(end)
        if not (exchange and isinstance(end, Ending)):
            refused = refusal_of(end, self.run)
            return event(openai_error(refused.status, refused.message))
        chunks = [self.up_to(with_sources(exchange)), self.chunk({}, finish_reason="stop", crewkeep=exchange)]
        if self.with_usage:
            chunks.append(event(envelope(self.run, "chat.completion.chunk") | {"choices": [], "usage": usage_of(end)}))
        return "".join([*chunks, DONE])

    def up_to(self, text: str) -> str:
        notice = wording_for(self.run.inputs["question"]).withdrawn
        more = text.removeprefix(self.sent) if text.startswith(self.sent) else f"\n\n{notice}\n\n{text}"
        self.sent = text
        return self.chunk({"content": more}) if more else ""

    def chunk(self, delta: dict[str, str], *, finish_reason: str | None = None, **more: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason, "logprobs": None}
        return event(envelope(self.run, "chat.completion.chunk") | {"choices": [choice], **more})
