"""Makes an approval or a rejection into the outcome that a `@human_feedback` step routes by."""

import re
from collections.abc import Callable

from pipelines.models import Approval

AGREEING = re.compile(r"(approve|accept|confirm|publish)(d|ed)?|approval|yes|ok|okay|go|proceed|通过|同意|批准|确认")
REFUSING = re.compile(r"(reject|decline|discard|cancel|abort)(d|ed|led)?|deny|denied|no|stop|驳回|拒绝|取消")


def outcome_of(decision: Approval, outcomes: list[str], ask_model: Callable[[str, list[str]], str]) -> str:
    """The model is asked only when the decision leaves a choice. A rejection never takes the branch that agrees."""
    agreeing = [outcome for outcome in outcomes if AGREEING.fullmatch(outcome.casefold())]
    refusing = [outcome for outcome in outcomes if REFUSING.fullmatch(outcome.casefold())]
    if refusing and not agreeing and len(outcomes) == 2:
        agreeing = [outcome for outcome in outcomes if outcome not in refusing]
    approved = decision.decision == Approval.Decision.APPROVED
    possible = (agreeing if approved else [outcome for outcome in outcomes if outcome not in agreeing]) or outcomes
    if named := [
        outcome for outcome in (outcomes if approved else possible) if outcome.casefold() == decision.comment.casefold()
    ]:
        return named[0]
    if len(possible) == 1:
        return possible[0]
    if agreeing and decision.comment:
        # The word "Rejected" would draw the model to the outcome of that name, away from one that asks for changes.
        return ask_model(decision.comment, possible)
    return ask_model(f"{'Approved' if approved else 'Rejected'}. {decision.comment}".strip(), possible)
