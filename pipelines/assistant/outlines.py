"""The sections of a report, planned from the documents' own headings. A search alone stops at its best few clauses."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import PurePath

from django.contrib.auth.models import User

from memory.knowledge.access import searched_documents
from memory.knowledge.models import Clause, Version
from memory.knowledge.numbering import clause_key, wording
from memory.knowledge.retrieval import search
from memory.text import is_chinese
from pipelines.assistant.relevance import find_clauses, subject_words
from pipelines.assistant.support import is_heading
from pipelines.evidence import Evidence, Row, gather_evidence, row_for
from pipelines.execution import Execution

MAX_SUBJECTS = 10
MAX_SECTIONS = 15
MAX_SECTION_CLAUSES = 15
MAX_DOCUMENTS = 5
CANDIDATES = 30

GENERIC = re.compile(
    r"\b(?:all|every(?:thing)?|our|the|of|company(?:['’]s)?|rules?|polic(?:y|ies)|provisions?|regulations?|please)\b"
    r"|所有|全部|我们|公司|相关|有关|关于|规定|制度|政策|的",
    re.IGNORECASE,
)
AND = re.compile(r"[,;，、；]|\band\b|以及|[和及与]", re.IGNORECASE)
ROLE = re.compile(r"\bfor (?:an? |our |the )?(.+?)(?=,? (?:on|about|covering)\b|:|$)|^(.+?)(?:关于|：)", re.IGNORECASE)
SUBJECTS = re.compile(r"(?:\b(?:on|about|covering)\b|关于|[:：])(.+?)(?= for |$)", re.IGNORECASE)
NUMBERING = re.compile(r"^(?:[\d.]+|第\w+?[章节编]|(?:chapter|part|section) \w+[.:]?|\w+、)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class ReportSection:
    title: str
    evidence: list[Evidence]


@dataclass(frozen=True)
class Outline:
    sections: list[ReportSection]
    # The subjects that were asked for, on which the documents have nothing.
    missing: list[str]
    # Headings and clauses that belong in it, and for which there is no room.
    left_out: list[str]


def topic_outline(execution: Execution, topic: str, day: date | None) -> Outline:
    subjects = _subjects(topic)
    if not subjects:
        return _whole_outline(execution, topic, day)
    found = {subject: _gather(execution, subject, day) for subject in subjects}
    evidence = list({item.number: item for items in found.values() for item in items}.values())
    sections = _grouped(evidence, depth=None)
    if len(sections) > MAX_SECTIONS:
        sections = _grouped(evidence, depth=-1)
    return _trimmed(sections, missing=[subject for subject, items in found.items() if not items])


def training_outline(execution: Execution, request: str, day: date | None) -> Outline:
    """The subjects that it names, or else every chapter, with those that bear most on the role first."""
    named = SUBJECTS.search(request)
    if named:
        return topic_outline(execution, named[1], day)
    role = ROLE.search(request)
    return _whole_outline(execution, (role[1] or role[2]) if role else request, day)


def searched_again(execution: Execution, section: ReportSection, taken: set[int], day: date | None) -> list[Evidence]:
    """The section's clauses, and those that speak of its subject under another heading or in another document."""

    def find() -> list[Row]:
        words = subject_words(section.title)
        hits = search(section.title, user=execution.user, limit=CANDIDATES, as_of=day) if words else []
        # A heading of one common word, such as "General", would draw in anything.
        ids = [hit.clause_id for hit in hits if len(words) > 1 and words <= subject_words(hit.text)]
        clauses = Clause.objects.select_related("version__document").in_bulk(ids)
        return [row_for(clauses[id]) for id in ids if id not in taken][:3]

    return section.evidence + gather_evidence(execution, {"section": section.title, "as_of": day}, find)


def heading_of(clause: Clause) -> str:
    """Its own, if it has one."""
    first, _, rest = wording(clause.label, clause.text).partition("\n")
    if rest and is_heading(first):
        return first.strip()
    return "" if clause_key(clause.label) or re.search(r"\d\W*$", clause.label) else clause.label


def _subjects(topic: str) -> list[str]:
    parts = (" ".join(GENERIC.sub(" ", part).split()) for part in AND.split(topic))
    return list(dict.fromkeys(part for part in parts if any(map(str.isalnum, part))))[:MAX_SUBJECTS]


def _gather(execution: Execution, subject: str, day: date | None) -> list[Evidence]:
    def find() -> list[Row]:
        return [row_for(clause) for clause in _clauses_on(execution.user, subject, day)]

    return gather_evidence(execution, {"subject": subject, "as_of": day}, find)


def _clauses_on(user: User, subject: str, day: date | None) -> list[Clause]:
    """All that stand under a heading on the subject. Where there is no such heading, those that a search finds."""
    matches = find_clauses(user=user, question=subject, earlier=[], limit=CANDIDATES, as_of=day)
    documents = list(dict.fromkeys(match.hit.document for match in matches))[:MAX_DOCUMENTS]
    clauses = _clauses_of(
        [version for name in documents for version in _versions(user, day) if version.document.name == name]
    )
    words = subject_words(subject)
    headed = [clause for clause in clauses if words and words <= subject_words(" ".join(_headings(clause)))]
    if headed:
        return headed
    close = {
        match.hit.clause_id for match in matches if match.is_close or (words and words <= subject_words(match.hit.text))
    }
    chapters: dict[tuple[object, ...], list[Clause]] = defaultdict(list)
    for clause in clauses:
        chapters[clause.version_id, *clause.path].append(clause)
    for chapter in chapters.values():
        # A chapter that is mostly on the subject has it for its heading, in other words.
        if chapter[0].path and 2 * sum(clause.pk in close for clause in chapter) > max(len(chapter), 2):
            close |= {clause.pk for clause in chapter}
    return [clause for clause in clauses if clause.pk in close]


def _whole_outline(execution: Execution, role: str, day: date | None) -> Outline:
    user = execution.user

    def find() -> list[Row]:
        matches = (
            find_clauses(user=user, question=role, earlier=[], limit=CANDIDATES, as_of=day) if role.strip() else []
        )
        ranks = {
            match.hit.clause_id: rank for rank, match in enumerate(matches) if match.is_close or match.hit.coverage
        }
        documents = [match.hit.document for match in matches if match.hit.clause_id in ranks]
        versions = _versions(user, day)
        versions = [each for each in versions if is_chinese(_title(each)) == is_chinese(role)] or versions
        versions.sort(
            key=lambda each: documents.index(each.document.name) if each.document.name in documents else CANDIDATES
        )
        clauses = _clauses_of(versions[:MAX_DOCUMENTS])
        best: dict[str, int] = {}
        for clause in clauses:
            chapter = _title_at(clause, 0)
            best[chapter] = min(best.get(chapter, CANDIDATES), ranks.get(clause.pk, CANDIDATES))
        clauses.sort(key=lambda clause: best[_title_at(clause, 0)])
        return [row_for(clause) | {"is_close": clause.pk in ranks} for clause in clauses]

    evidence = gather_evidence(execution, {"role": role, "as_of": day}, find)
    is_unknown = bool(_subjects(role)) and not any(item.is_close for item in evidence)
    return _trimmed(_grouped(evidence, depth=0), missing=[role] if is_unknown else [])


def _versions(user: User, day: date | None) -> list[Version]:
    versions = Version.objects.filter(document__in=searched_documents(user=user))
    return list(versions.in_force(day).select_related("document").order_by("document__name"))


def _clauses_of(versions: Sequence[Version]) -> list[Clause]:
    return [clause for version in versions for clause in version.clauses.all() if clause.text.strip()]


def _title(version: Version) -> str:
    return version.title or PurePath(version.document.name).stem


def _headings(clause: Clause) -> list[str]:
    return [_title(clause.version), *clause.path, heading_of(clause)]


def _title_at(clause: Clause, depth: int | None) -> str:
    """The heading at that place in its path. With None, the nearest one."""
    above = clause.path[depth or 0] if clause.path and depth is not None else "".join(clause.path[-1:])
    title = (heading_of(clause) or above) if depth is None else (above or heading_of(clause))
    return NUMBERING.sub("", title) or title or _title(clause.version)


def _grouped(evidence: Sequence[Evidence], *, depth: int | None) -> list[ReportSection]:
    groups: dict[str, list[Evidence]] = defaultdict(list)
    for item in evidence:
        groups[_title_at(item.clause, depth)].append(item)
    return [ReportSection(title, items) for title, items in groups.items()]


def _trimmed(sections: list[ReportSection], *, missing: list[str]) -> Outline:
    kept, left_out = [], [section.title for section in sections[MAX_SECTIONS:]]
    for section in sections[:MAX_SECTIONS]:
        wanted = sorted(section.evidence, key=lambda item: not item.is_close)[:MAX_SECTION_CLAUSES]
        kept.append(ReportSection(section.title, [item for item in section.evidence if item in wanted]))
        if rest := [item.clause.label for item in section.evidence if item not in wanted]:
            left_out.append(f"{section.title}: {', '.join(rest)}")
    return Outline(kept, missing, left_out)
