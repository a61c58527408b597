"""Whether clauses support one sentence, as far as code can tell, and with which of their words.

A sentence is refused if a figure of it is not in the clauses, or if too few of its words are. It is proved if it says
what a sentence of a clause says, in the same words. Anything between is doubtful, and is left to a model.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from functools import cached_property

from django.utils import timezone

from memory.knowledge.numbering import clause_key, named_clauses, wording
from memory.search.tokens import is_word_pair, is_word_part, tokenize
from memory.text import is_chinese
from pipelines.assistant.figures import Figure, figures_in, periods_in, plain, results_of, units_in
from pipelines.evidence import Evidence

# The share of a sentence's words that must be in its clauses or the question.
MIN_KNOWN = 0.5
MIN_KNOWN_UNCITED = 0.8
# Words are compared by this many letters of their stems, so that "pregnant" meets "pregnancy".
STEM_LETTERS = 6

SENTENCE = re.compile(
    r"\S.*?(?:[。！？；]|(?<!\be\.g)(?<!\bi\.e)(?<!\bNo)[.!?][\"”’)*]*(?=\s+[^a-z\s])|$)", re.MULTILINE
)
PHRASE_END = re.compile(
    r"[;:，；：](?!\d\d(?!\d))|,(?!\d{3})|\b(?:and(?! a half)|but|plus|so|while|whereas|as well as)\b"
)
REFERENCE = re.compile(
    r"\b(?:articles?|sections?|clauses?|rules?|paragraphs?|version) \d+(?:\.\d+)*(?:\(\w+\))*|第"
    r" ?[\d一二三四五六七八九十百千零]+ ?[条章节款项版]",
    re.IGNORECASE,
)
VERDICT_WORD = re.compile(r"^\W*(?:yes|no|是的|不是|不?可以|不行|不能|不?需要)\s*[.,!:，。！：—–-]", re.IGNORECASE)
NEGATION = re.compile(
    r"\b(?:not|no|never|none|neither|nor|cannot|without|unless|forbid\w*|prohibit\w*|banned|unpaid)\b|n['’]t\b"
    r"|[不无未没非]|禁止",
    re.IGNORECASE,
)
CEILING = re.compile(
    r"up to|at most|maximum|limit|cap|within|less than|under|fewer|最[多高长]|以[内下]|上限", re.IGNORECASE
)
FLOOR = re.compile(
    r"at least|minimum|more than|longer than|over|above|exceed|至少|最[少低]|以上|超过|满", re.IGNORECASE
)
COUNTED = re.compile(r" (?!(?:of|to|and|or|in|for|if|are|may|can|per|each)\b)[a-z]{3,}s\b")
ASKS_AMOUNT = re.compile(r"\bhow (?:many|much|long)\b", re.IGNORECASE)
CONTRAST = re.compile(r"\b(?:outside|other|except|elsewhere|after|not|but)\b|其[他它余]|以外|除|后", re.IGNORECASE)
# Words that turn the sense of a rule while most of it stays.
TURNS = re.compile(
    r"\b(?:before|after|only|all|every(?:one|body)|always|must|may|if|unless|except)\b|[前后仅只须]|应当|可以|所有",
    re.IGNORECASE,
)
CHINESE_FILLER = re.compile(
    "根据|按照|规定|员工|公司|可以|需要|应当|应该|必须|因此|所以|如果"
    "|[的了吗呢吧您你我是有在要能会也还就都和与或及为须需才即后]"
)
FILLER = """
    get got receive entitled allowed able need must may might shall also up per each every yes no not only all
    employee staff worker company policy clause text document handbook rule section state say according based answer
    however therefore please note mean case total amount number time within during under over more less least most
    maximum minimum take give given make use using used don doesn isn aren won cannot ll re ve m d just still usually
    required require provide provided following follows long many much if out work
"""


class SupportVerdict(Enum):
    PROVED = "proved"
    DOUBTFUL = "doubtful"
    UNSUPPORTED = "no clause supports it"
    WRONG_FIGURE = "a figure is not the clause's"


def sentences_of(text: str) -> Iterator[re.Match[str]]:
    return SENTENCE.finditer(text)


def _stems(text: str) -> set[str]:
    terms = tokenize(CHINESE_FILLER.sub(" ", text))
    # Chinese is compared by its characters, since people shorten its words freely.
    return {
        term[:STEM_LETTERS] for term in terms if not is_word_pair(term) and (len(term) == 1 or not is_word_part(term))
    }


FILLER_STEMS = _stems(FILLER)


@dataclass(frozen=True)
class Phrase:
    text: str

    @cached_property
    def figures(self) -> list[Figure]:
        return figures_in(REFERENCE.sub(lambda reference: " " * len(reference[0]), self.text))

    @cached_property
    def words(self) -> set[str]:
        """What it is about: no grammar, and no figures."""
        text = self.text
        for figure in self.figures:
            # Only the ends, so that "paid" stays of "25 paid days".
            inside = " ".join(text[figure.start : figure.end].split()[1:-1])
            text = text[: figure.start] + inside.center(figure.end - figure.start) + text[figure.end :]
        return _stems(REFERENCE.sub(" ", text)) - FILLER_STEMS

    @cached_property
    def parts(self) -> list["Phrase"]:
        ends = [match.end() for match in PHRASE_END.finditer(self.text) if not self._is_in_a_figure(match.start())]
        return [Phrase(self.text[start:end]) for start, end in zip([0, *ends], [*ends, len(self.text)], strict=True)]

    @property
    def is_negative(self) -> bool:
        return len(NEGATION.findall(self.text)) % 2 == 1

    def part_with(self, figure: Figure) -> "Phrase":
        end = 0
        for part in self.parts:
            end += len(part.text)
            if figure.start < end:
                return part
        return self

    def _is_in_a_figure(self, position: int) -> bool:
        return any(figure.start <= position < figure.end for figure in self.figures)


@dataclass(frozen=True, eq=False)
class Passage:
    """One sentence of a clause, or one line of its list or table."""

    item: Evidence
    start: int
    end: int
    phrase: Phrase
    # The words of the clause's headings, which each of its sentences leaves unsaid.
    subject: set[str]

    @property
    def words(self) -> set[str]:
        return self.phrase.words | self.subject


@dataclass(frozen=True)
class Support:
    verdict: SupportVerdict
    passages: tuple[Passage, ...] = ()


@dataclass(frozen=True)
class Claim:
    """A figure of a clause, with the words that say what it is for."""

    figure: Figure
    passage: Passage
    said: set[str]

    @property
    def words(self) -> set[str]:
        return self.said | self.passage.subject


@dataclass
class Grounds:
    """All that a sentence may rest on. `personal` is what the user said before, or what their own tools returned."""

    evidence: Sequence[Evidence]
    question: str
    personal: str = ""
    passages: list[Passage] = field(init=False)

    def __post_init__(self) -> None:
        self.passages = [passage for item in self.evidence for passage in passages_of(item)]
        self.asked, self.known = Phrase(self.question), Phrase(self.personal)
        self.claims = [claim for passage in self.passages for claim in _claims(passage)]

    def support(self, text: str, *, cites: Sequence[int] = (), is_uncited: bool = False) -> Support:
        """`cites` has the numbers that the model put on it. `is_uncited` says that it cited others, but not this."""
        sentence = Phrase(text)
        if not self._knows_references(text) or not self._knows_periods(text):
            return Support(SupportVerdict.WRONG_FIGURE)
        chosen: list[Passage] = []
        is_direct = True
        for figure in sentence.figures:
            passages, is_stated = self._source_of(figure, sentence, cites)
            if passages is None:
                return Support(SupportVerdict.WRONG_FIGURE)
            chosen += passages
            is_direct = is_direct and is_stated
        chosen = list(dict.fromkeys(chosen + self._passages_for_words(sentence, chosen, cites)))
        foreign = [each for each in self.passages if is_chinese(each.phrase.text) != is_chinese(text)]
        if foreign and all(passage in foreign for passage in chosen):
            return self._translated(chosen, foreign, cites, is_uncited)
        if not chosen or not self._has_enough_words(sentence, chosen, is_uncited) or self._reverses(sentence, chosen):
            return Support(SupportVerdict.UNSUPPORTED)
        if self._renames_the_subject(sentence, chosen):
            return Support(SupportVerdict.UNSUPPORTED)
        is_proved = is_direct and self._repeats(sentence, chosen)
        return Support(SupportVerdict.PROVED if is_proved else SupportVerdict.DOUBTFUL, tuple(chosen))

    def speaks_of_a_rule(self, sentence: Phrase) -> bool:
        """Whether it gives a figure for the very thing that a close clause gives one for, as an old answer may."""
        units = {figure.unit for figure in sentence.figures if figure.unit and figure.kind != "clock"}
        rules = [each for each in self.claims if each.passage.item.is_close and each.figure.unit in units]
        return any(len(sentence.words & each.words) >= (4 if is_chinese(sentence.text) else 2) for each in rules)

    def passes_over_the_point(self, cited: set[Passage]) -> bool:
        """True if an amount is asked for, and a later line of the clause gives one for more of the question's words.

        Asked for the daily rest, a small model may recite the line above it, on the rest break.
        """
        asked = self.asked.words - _stems("hour day week month year")
        met = asked & set().union(*(passage.words for passage in cited))
        for passage in self.passages if ASKS_AMOUNT.search(self.question) else ():
            follows = any(other.item == passage.item and other.start < passage.start for other in cited)
            if follows and passage.phrase.figures and met < asked & passage.words:
                return True
        return False

    def _knows_references(self, text: str) -> bool:
        known = set(named_clauses(self.question))
        for item in self.evidence:
            key = clause_key(item.clause.label) or ""
            known |= {key, key.partition(".")[0], *named_clauses(item.clause.text)}
        return known.issuperset(named_clauses(text))

    def _knows_periods(self, text: str) -> bool:
        """A word such as "weekly" is checked as a figure is: the clauses or the question must name that period."""
        written = "\n".join([self.question, *(item.shown for item in self.evidence)])
        adverbs = " ".join(re.findall(r"\b(?:hourly|daily|weekly|monthly|quarterly|yearly|annually)\b", text.lower()))
        # "Daily wage" is no period by itself, but it lends its word.
        said_alone = ", ".join(re.findall(r"\w+ly\b", written))
        return periods_in(adverbs) <= periods_in(f"{written} {said_alone}") | units_in(written)

    def _source_of(self, figure: Figure, sentence: Phrase, cites: Sequence[int]) -> tuple[list[Passage] | None, bool]:
        """The passages that the figure comes from, or None. Also whether they state it beyond doubt."""
        about = sentence.part_with(figure).words

        def fit(claim: Claim) -> float:
            return self._fit(claim.passage, about, cites) + len(sentence.words & claim.passage.words)

        stated = [each for each in self.claims if _is_same(figure, each)]
        for claim in sorted(stated, key=fit, reverse=True):
            lead = self._lead_over_rivals(claim, figure, sentence)
            if lead is not None:
                is_exact = claim.figure.unit != "working day" or figure.unit == "working day"
                return [claim.passage], lead >= 0 and is_exact
        if any(_is_equal(figure, given) for given in self._given):
            return (None if self._affirms_another_amount(figure, sentence) else []), False
        for claim in sorted(self.claims, key=fit, reverse=True):
            results = results_of(claim.figure, self._given)
            is_result = any(_is_equal(figure, result) and figure.period in ("", result.period) for result in results)
            if is_result and self._lead_over_rivals(claim, figure, sentence) is not None:
                return [claim.passage], False
        if any(figure.base == each.base for each in self._places):
            return [], False
        # What the user once said is no rule, so it may only stand beside the clause's own figure.
        beside = any(_is_same(other, each) for other in sentence.figures if other != figure for each in self.claims)
        return ([] if beside and any(_is_equal(figure, each) for each in self.known.figures) else None), False

    @cached_property
    def _given(self) -> list[Figure]:
        years = [figure.value for figure in self.asked.figures if not figure.unit and 1900 < figure.value < 2100]
        return self.asked.figures + [Figure(timezone.localdate().year - year, "year") for year in years]

    @cached_property
    def _places(self) -> list[Figure]:
        """The numbers and dates under which the clauses were shown."""
        figures = [figure for item in self.evidence for figure in figures_in(f"{item.place} {item.edition}")]
        return [figure for figure in figures if figure.kind in ("", "date", "month name")]

    def _fit(self, passage: Passage, words: set[str], cites: Sequence[int]) -> float:
        """Of passages that fit equally, the first wins, which is the one that the search put first."""
        own, asked = len(words & passage.words), len(self.asked.words & passage.words)
        return own + len(words & passage.phrase.words) / 10 + asked / 2 + (passage.item.number in cites)

    def _lead_over_rivals(self, own: Claim, figure: Figure, sentence: Phrase) -> int | None:
        """How much better the sentence fits this figure than any other of its kind. None if it is about another.

        "Five days of annual leave" has a figure of the clause, but the clause has it for the days that carry over.
        """
        lead = 0
        for rival in self.claims:
            if rival.figure.kind != own.figure.kind or rival.figure.base == own.figure.base:
                continue
            # Bare numbers are alike only as cells of a table.
            if not rival.figure.unit and not ("|" in own.passage.phrase.text and "|" in rival.passage.phrase.text):
                continue
            is_in_clause = rival.passage.item == own.passage.item
            if rival.figure.unit != own.figure.unit and not (is_in_clause and rival.passage != own.passage):
                continue
            is_also_said = any(_is_same(other, rival) for other in sentence.figures)
            about = sentence.part_with(figure).words if is_also_said else sentence.words | self.asked.words
            # Within a clause the headings tell nothing apart.
            mine, theirs = (own.said, rival.said) if is_in_clause else (own.words, rival.words)
            for_own, for_rival = about & (mine - theirs), about & (theirs - mine)
            is_listed = is_also_said and rival.passage == own.passage
            if for_rival and not for_own and rival.figure.unit == own.figure.unit and not is_listed:
                return None
            # "The limit is $180. In London it is $260." The general rule has more of the words, and yet is wrong.
            is_exception = is_in_clause and rival.passage.start > own.passage.start and not is_also_said
            if is_exception and _meets(for_rival, rival, own) and not CONTRAST.search(sentence.text):
                return None
            lead = min(lead, len(for_own) - len(for_rival))
        return lead

    def _affirms_another_amount(self, figure: Figure, sentence: Phrase) -> bool:
        """True if it takes the asker's figure for the rule's.

        After "Do I get 30 days?", a reply may say "No, not 30 days", but not "You get 30 days".
        """
        if NEGATION.search(sentence.text) or any(_is_same(a, b) for a in sentence.figures for b in self.claims):
            return False
        best = max(self.passages, key=lambda passage: self._fit(passage, sentence.words, ()), default=None)
        if best is None or CEILING.search(best.phrase.text) or FLOOR.search(best.phrase.text):
            return False
        is_only_figure = len(sentence.figures) == 1
        return is_only_figure and any(other.unit and other.unit == figure.unit for other in best.phrase.figures)

    def _passages_for_words(self, sentence: Phrase, chosen: list[Passage], cites: Sequence[int]) -> list[Passage]:
        """Those that hold the words which the passages chosen so far lack."""
        more: list[Passage] = []
        lacking = sentence.words.difference(*(passage.words for passage in chosen))
        while True:
            candidates = [passage for passage in self.passages if _adds_enough(passage, lacking, chosen + more)]
            if not candidates:
                break
            more.append(max(candidates, key=lambda passage: self._fit(passage, lacking, cites)))
            lacking -= more[-1].words
        is_only_a_verdict = VERDICT_WORD.match(f"{sentence.text}.") or (sentence.figures and not sentence.words)
        if is_only_a_verdict and not chosen and not more:
            # "Yes." is about the question.
            near = [each for each in self.passages if each.item.is_close or each.words & self.asked.words]
            return sorted(near, key=lambda passage: -self._fit(passage, self.asked.words, cites))[:1]
        return more

    def _translated(
        self, chosen: list[Passage], foreign: list[Passage], cites: Sequence[int], is_uncited: bool
    ) -> Support:
        """Words cannot be compared across languages. Its figures or its number say where it is from."""
        if not chosen and not is_uncited:
            number = cites[0] if cites else self.passages[0].item.number
            chosen = [passage for passage in foreign if passage.item.number == number]
        return Support(SupportVerdict.DOUBTFUL, tuple(chosen)) if chosen else Support(SupportVerdict.UNSUPPORTED)

    def _has_enough_words(self, sentence: Phrase, chosen: list[Passage], is_uncited: bool) -> bool:
        items = {passage.item for passage in chosen}
        known = self.asked.words.union(*(passage.words for passage in self.passages if passage.item in items))
        known |= self.known.words
        for part in sentence.parts:
            # "25 days, plus your birthday off"
            if len(part.words) >= (4 if is_chinese(part.text) else 2) and not part.words & known and not part.figures:
                return False
        # Each figure has been found already, and counts as two known words.
        figures = 2 * len(sentence.figures)
        share = (len(sentence.words & known) + figures) / (len(sentence.words) + figures or 1)
        return not sentence.words or share >= (MIN_KNOWN_UNCITED if is_uncited else MIN_KNOWN)

    def _renames_the_subject(self, sentence: Phrase, chosen: list[Passage]) -> bool:
        """True if it takes "paternity leave" from the question, and its rule from a clause on "sick leave"."""
        written = "\n".join(f"{passage.item.subject}\n{passage.item.clause.text}" for passage in chosen)
        said, theirs = sentence.words | self.asked.words, _stems(written)
        for kind, thing in _compounds(self.question) & _compounds(sentence.text):
            others = {other for other, same in _compounds(written) if same == thing}
            if kind not in theirs and others and others.isdisjoint(said):
                return True
        return False

    def _reverses(self, sentence: Phrase, chosen: list[Passage]) -> bool:
        """True of "alcohol is reimbursed" where the clause has "Alcohol is not reimbursed"."""
        for passage in chosen:
            rule = passage.phrase
            is_simple = len(rule.parts) == 1 and not rule.figures and len(NEGATION.findall(rule.text)) <= 1
            same = [part for part in sentence.parts if len(rule.words) > 1 and rule.words <= part.words]
            if is_simple and same and rule.is_negative and not NEGATION.search(sentence.text):
                return True
        return False

    def _repeats(self, sentence: Phrase, chosen: list[Passage]) -> bool:
        if len(chosen) != 1 or VERDICT_WORD.match(f"{sentence.text}.") or not chosen[0].item.is_close:
            return False
        rule = chosen[0].phrase
        if not sentence.words <= chosen[0].words or _sense(sentence) != _sense(rule):
            return False
        # The same words in another order can say the opposite: who pays whom.
        said, written = (_in_order(each, sentence.words & rule.words) for each in (sentence, rule))
        return said == written and 2 * len(sentence.words) >= len(rule.words)


def passages_of(item: Evidence) -> Iterator[Passage]:
    clause = item.clause
    body = len(clause.text) - len(wording(clause.label, clause.text).strip())
    headings = [*clause.path, clause.label, clause.version.title, re.sub(r"\.\w+$", "", clause.version.document.name)]
    start, end = item.span
    matches = list(SENTENCE.finditer(clause.text, max(start, body), end))
    if len(matches) > 1 and matches[0].start() == body and is_heading(matches[0][0]):
        headings.append(matches.pop(0)[0])
    subject = Phrase(" ".join(headings)).words
    opening: set[str] = set()
    for match in matches:
        yield Passage(item, match.start(), match.end(), Phrase(match[0]), subject | opening)
        if match[0].endswith((":", "：")):
            opening = Phrase(match[0]).words


def is_heading(line: str) -> bool:
    return len(line) < 80 and not re.search(r"[.:;!?。：；|]$|\|", line.strip()) and not figures_in(line)


def _claims(passage: Passage) -> Iterator[Claim]:
    phrase = passage.phrase
    for figure in phrase.figures:
        others = [phrase.part_with(each) for each in phrase.figures if each.unit == figure.unit]
        parts = [part for part in phrase.parts if part == phrase.part_with(figure) or part not in others]
        yield Claim(figure, passage, set().union(*(part.words for part in parts)))


def _is_equal(one: Figure, other: Figure) -> bool:
    if not one.unit or not other.unit:
        return one.value == other.value
    # Money is rounded to the cent.
    return one.base[0] == other.base[0] and abs(one.base[1] - other.base[1]) <= Fraction(one.kind == "money", 200)


def _is_same(said: Figure, claim: Claim) -> bool:
    """Whether the clause states this figure, with this unit and for this period."""
    written, clause = claim.figure, claim.passage.item.clause
    is_shortened = (said.unit, written.unit, said.value) == ("day", "working day", written.value)
    is_frequency = said.unit == "times" and said.period and (said.value, said.period) == (written.value, written.period)
    if not (_is_equal(said, written) or is_shortened or is_frequency):
        return False
    if said.period in ("", written.period) and (written.unit or not said.unit):
        return True
    around = "\n".join([*clause.path, clause.label, clause.text])
    # A cell or "five of them" has its unit elsewhere in the clause, but "12 characters" has one of its own.
    counts_things = COUNTED.match(claim.passage.phrase.text, written.end)
    has_unit = bool(written.unit) or not said.unit or (said.unit in units_in(around) and not counts_things)
    return has_unit and (not said.period or said.period in ({written.period} if written.period else periods_in(around)))


def _meets(words: set[str], exception: Claim, rule: Claim) -> bool:
    """Whether these words name the case that the exception is for: all of it, or a name in it."""
    names = _stems(" ".join(re.findall(r"(?<=[\w,] )[A-Z][a-z]+", exception.passage.phrase.text)))
    is_elliptic = re.search(r"\b(?:it|this|that) (?:is|rises|falls)\b", exception.passage.phrase.text) is not None
    return is_elliptic and bool(words) and (bool(words & names) or words == exception.said - rule.said)


def _adds_enough(passage: Passage, lacking: set[str], chosen: list[Passage]) -> bool:
    """One word in common with another clause is chance."""
    is_near = not chosen or any(other.item == passage.item for other in chosen)
    needed = (1 if is_near else 2) * (2 if is_chinese(passage.phrase.text) else 1)
    return len(lacking & passage.words) >= needed


def _compounds(text: str) -> set[tuple[str, str]]:
    """The stems of English words that stand together, as in "sick leave", unless the first is in a verb's place."""
    pairs = re.findall(r"(?<!\bto )(?<!\bi )(?<!\byou )(?<!\bwe )\b(?=([a-z]+) ([a-z]+)\b)", text.lower())
    stems = ((Phrase(first).words, Phrase(second).words) for first, second in pairs)
    return {(min(first), min(second)) for first, second in stems if first and second}


def _sense(phrase: Phrase) -> tuple[object, ...]:
    text = plain(phrase.text)
    return len(NEGATION.findall(text)), bool(CEILING.search(text)), bool(FLOOR.search(text)), set(TURNS.findall(text))


def _in_order(phrase: Phrase, words: set[str]) -> list[str]:
    terms = (term[:STEM_LETTERS] for term in tokenize(phrase.text))
    return list(dict.fromkeys(term for term in terms if term in words))
