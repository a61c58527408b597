"""What a choice would forget, for each person whom it reaches. A dry run shows it, and a real one carries it out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from archive.cold.decision import Decision
from archive.forgetting.holdings import HeldFacts, Holdings
from archive.forgetting.old_runs import link_old_runs
from archive.forgetting.origins import Origins
from archive.forgetting.selection import Selection, check_choice, select
from archive.forgetting.verdicts import Verdicts
from archive.forgetting.wording import Particulars
from memory.chats.log import flush_user
from memory.facts.forgetting import Choice, Forgotten, ForgottenItem
from memory.models import RecallLog
from memory.models.facts import get_memory
from pipelines.models import Reading, Run


@dataclass
class Plan:
    choice: Choice
    # A run that works after this moment may do what the plan has not seen.
    started_at: datetime = field(default_factory=timezone.now)
    # By user. A team's own facts are under None.
    decisions: dict[User | None, Decision] = field(default_factory=dict)
    removed: list[ForgottenItem] = field(default_factory=list)
    withheld: list[ForgottenItem] = field(default_factory=list)
    summaries: int = 0
    particulars: Particulars | None = None

    def add(self, holdings: Holdings, selection: Selection) -> None:
        origins = Origins(holdings, selection, self.choice)
        self.particulars = self.particulars or origins.particulars()
        verdicts = Verdicts(origins, self.particulars)
        self.decisions[holdings.user] = verdicts.decision
        self.removed += verdicts.removed
        self.withheld += verdicts.withheld
        self.summaries += len(selection.summaries)

    def result(self, *, dry_run: bool) -> Forgotten:
        kinds = Counter(item.kind for item in self.removed)
        removed, withheld = self.removed, self.withheld
        if not dry_run:
            removed = [replace(item, text="") for item in removed]
            withheld = [replace(item, text="") for item in withheld]
        return Forgotten(kinds["fact"], kinds["message"] + kinds["answer"], self.summaries, dry_run, removed, withheld)


def make_plan(choice: Choice) -> Plan:
    check_choice(choice)
    memory = get_memory(user=choice.user, team=choice.team)
    plan = Plan(choice)
    if choice.user:
        holdings = holdings_of(choice.user)
        plan.add(holdings, select(choice, holdings.memory, holdings))
        return plan

    held = HeldFacts(pk=memory.pk)
    names = select(choice, held, None).facts
    facts = [held.facts[name] for name in held.facts if name in names]
    plan.decisions[None] = Decision(removed=names)
    plan.removed += [ForgottenItem("fact", str(fact.pk), fact.text) for fact in facts]
    for reader in _readers(memory.team, names):
        plan.add(holdings_of(reader), Selection(team_facts=facts))
    return plan


def holdings_of(user: User) -> Holdings:
    flush_user(user=user)
    holdings = Holdings(user)
    link_old_runs(holdings)
    return holdings


def _readers(team: str, facts: set[str]) -> Iterator[User]:
    """The people whose runs or recalls may have been given a team's facts."""
    readings = Reading.objects.values_list("run__user", "sources").iterator()
    ids = {user for user, sources in readings if not facts.isdisjoint(sources)}
    ids.update(RecallLog.objects.filter(options__team=team).values_list("user", flat=True))
    ids.update(Run.objects.filter(~Q(links=Run.Links.RECORDED), crew=team).values_list("user", flat=True))
    for id in sorted(ids):
        yield from User.objects.filter(pk=id)
