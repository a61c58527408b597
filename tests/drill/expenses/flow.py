"""The drill's Flow. It has parallel steps, a model call, a router, and a review that can send a draft back."""

import os

import httpx
from crewai import LLM
from crewai.flow import Flow, and_, human_feedback, listen, or_, router, start
from pydantic import BaseModel

from pipelines.execution import current


class Claim(BaseModel):
    claimant: str = ""
    needs_review: bool = False
    drafts: int = 0
    # Each step that has taken effect, with the attempt in which it did.
    done: list[tuple[str, int]] = []


class Expenses(Flow[Claim]):
    @start()
    def receive(self):
        self._book("receive")

    @listen(receive)
    def check(self):
        self._book("check")

    @listen(receive)
    def price(self):
        self._book("price")
        return LLM(model="gpt-4o-mini").call(f"Price the claim of {self.state.claimant}.")

    @router(and_(check, price))
    def sort(self):
        return "large" if self.state.needs_review else "small"

    @human_feedback(message="Shall it be paid?", emit=["approved", "rejected"])
    @listen(or_("large", "rejected"))
    def draft(self):
        self.state.drafts += 1
        self._book(f"draft {self.state.drafts}")
        return f"Draft {self.state.drafts} for {self.state.claimant}."

    @listen(or_("small", "approved"))
    def pay(self):
        self._book("pay")
        return {"done": self.state.done}

    def _book(self, step):
        """A side effect on another service, with the key by which that service would know a repeat."""
        execution = current()
        attempt = execution.lease.attempt
        self.state.done.append((step, attempt))
        effect = {"run": str(execution.run.pk), "step": step, "attempt": attempt, "key": execution.idempotency_key}
        httpx.post(os.environ["ACCOUNTS_URL"], json=effect, timeout=300, verify=False).raise_for_status()
