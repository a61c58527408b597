"""What changed between two versions, clause by clause."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal

from memory.knowledge.models import Clause, Version
from memory.knowledge.numbering import wording
from memory.search import bm25
from memory.search.ranking import best
from memory.search.tokens import tokenize

# Two clauses that share this much of their terms are one clause, edited, whatever their numbers.
ALIKE = 0.4
SAME_LABEL_BONUS = 0.15
RIVALS = 3

Pairs = dict[Clause, Clause]  # From each new clause to the old one that it continues.


@dataclass(frozen=True)
class ClauseChange:
    kind: Literal["added", "removed", "changed", "renumbered"]
    old: Clause | None
    new: Clause | None


def compare(old: Version, new: Version) -> list[ClauseChange]:
    """In the new version's order, then what was removed. A clause is followed by its words first, since one
    insertion renumbers all the rest."""
    before, after = list(old.clauses.all()), list(new.clauses.all())
    pairs = _pair(before, after)
    removed, _ = _unpaired(before, after, pairs)
    changes = filter(None, (_change(pairs.get(clause), clause) for clause in after))
    return [*changes, *(ClauseChange("removed", clause, None) for clause in removed)]


def changes_by_clause(old: Version, new: Version) -> dict[Clause, ClauseChange]:
    """What became of each clause of `old` that did not stay. One that was since read better follows its new form."""
    changes = {change.old: change for change in compare(old, new) if change.old}
    superseded = list(old.all_clauses.exclude(superseded_by=0))
    if superseded and changes:
        for current, earlier in _pair(superseded, list(old.clauses)).items():
            if current in changes:
                changes[earlier] = changes[current]
    return changes


def _pair(before: list[Clause], after: list[Clause]) -> Pairs:
    pairs = _pair_equal(before, after, key=lambda clause: (clause.label, _words(clause)))
    pairs |= _pair_equal(*_unpaired(before, after, pairs), key=_words)
    pairs |= _pair_alike(*_unpaired(before, after, pairs))
    return pairs | _pair_equal(*_unpaired(before, after, pairs), key=lambda clause: clause.label)


def _change(old: Clause | None, new: Clause) -> ClauseChange | None:
    if old is None:
        return ClauseChange("added", None, new)
    if _words(old) != _words(new):
        return ClauseChange("changed", old, new)
    return ClauseChange("renumbered", old, new) if old.label != new.label else None


def _words(clause: Clause) -> str:
    # A line that wraps elsewhere is no change.
    return "".join(wording(clause.label, clause.text).split())


def _unpaired(before: list[Clause], after: list[Clause], pairs: Pairs) -> tuple[list[Clause], list[Clause]]:
    taken = set(pairs.values())
    return [clause for clause in before if clause not in taken], [clause for clause in after if clause not in pairs]


def _pair_equal(before: list[Clause], after: list[Clause], *, key: Callable[[Clause], Hashable]) -> Pairs:
    waiting: dict[Hashable, deque[Clause]] = defaultdict(deque)
    for clause in before:
        waiting[key(clause)].append(clause)
    return {clause: equals.popleft() for clause in after if (equals := waiting[key(clause)])}


def _pair_alike(before: list[Clause], after: list[Clause]) -> Pairs:
    old_terms = [tokenize(wording(clause.label, clause.text)) for clause in before]
    index = bm25.Index.build(old_terms)
    offers = []
    for new in after:
        terms = set(tokenize(wording(new.label, new.text)))
        for row in best(index.scores(terms), RIVALS):
            old, others = before[row], set(old_terms[row])
            likeness = 2 * len(terms & others) / (len(terms) + len(others))
            offers.append((likeness + SAME_LABEL_BONUS * (old.label == new.label), new, old))
    pairs: Pairs = {}
    taken = set()
    for likeness, new, old in sorted(offers, key=lambda offer: -offer[0]):
        if likeness >= ALIKE and new not in pairs and old not in taken:
            pairs[new] = old
            taken.add(old)
    return pairs
