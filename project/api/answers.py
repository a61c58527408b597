from typing import Any, Literal
from uuid import UUID

from ninja import Field, Router

from pipelines.assistant.answers import Exchange, get_exchange
from pipelines.assistant.questions import ask
from pipelines.runs.submission import find_run
from project.api.callers import ApiRequest
from project.api.shapes import IDEMPOTENCY_KEY, Body, Day
from project.api.waiting import WAIT, once_settled
from project.server.rates import count_run

router = Router(tags=["Answers"])


class Question(Body):
    question: str = Field(examples=["How many days of annual leave do I get?"])
    session: str = Field("", description="A conversation's name. Use it again to ask a follow-up.")
    report: Literal["", "md", "docx"] = Field("", description="Also store a report in this format.")
    report_kind: Literal["", "topic", "comparison", "training"] = Field(
        "", description="Write this report on the question's subject. By default, the question's words decide."
    )
    as_of: Day | None = Field(None, description="Answer from the versions that were in force on this day.")


@router.post("/ask", response={200: Exchange, 202: Exchange})
def ask_question(request: ApiRequest, body: Question, key: str = IDEMPOTENCY_KEY, wait: float = WAIT) -> Any:
    """Queue a question for the policy assistant. After a 202, read the answer from `/answers/{run_id}`."""
    count_run(request.auth)
    run = ask(user=request.auth, key=key, **body.given())
    return once_settled(request, [run], wait, lambda: get_exchange(user=request.auth, run_id=run.pk))


@router.get("/answers/{uuid:run_id}", response=Exchange)
def get_answer(request: ApiRequest, run_id: UUID, wait: float = WAIT) -> Any:
    run = find_run(run_id, user=request.auth)
    return once_settled(request, [run], wait, lambda: get_exchange(user=request.auth, run_id=run.pk))
