"""Turns a model's reply, or the clauses alone, into an answer with citations.

The model writes, and code finds the clause that supports each sentence and puts its number on. A sentence that no
clause supports is left out. Where no model's answer can be given, the closest clauses are quoted.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from memory.knowledge.models import Clause
from memory.text import is_chinese, storable
from pipelines.assistant.figures import Figure
from pipelines.assistant.models import Answer
from pipelines.assistant.support import VERDICT_WORD, Grounds, Passage, Phrase, Support, SupportVerdict, sentences_of
from pipelines.assistant.wording import Wording
from pipelines.evidence import Evidence

QUOTED_CLAUSES = 3
# A longer clause is quoted by the part that matched.
QUOTED_CHARACTERS = 700


MAX_CHARACTERS = 8000
# [1], [1, 2] or 【1】. Four digits would be a year, as in the file number 国办发[2024]5号.
MARKER = re.compile(r" ?[\[【［]\s*(\d{1,3}(?:\s*[,，、]\s*\d{1,3})*)\s*[\]】］]")
MARKER_AFTER_STOP = re.compile(rf"([.!?。！？；])((?:{MARKER.pattern})+)")
LINK = re.compile(r" ?!\[[^\]\n]*\]\([^)\n]*\)|\[(?!\d+\])([^\]\n]*)\]\([^)\n]*\)|(?<=\])\(\w+:[^)\n]*\)")
LINE_START = re.compile(r"\s*(?:[-*+>] |\d{1,2}[.)] |#{1,6} )*(?:(?:final )?answer: *|回?答[:：] *)?", re.IGNORECASE)
TABLE_RULE = re.compile(r"\s*\|[\s:|-]+")
STOP = re.compile(r"[.!?:;。！？：；|\s]*$")
NOT_COVERED = re.compile(
    r"^\W*(?:not covered|未涉及)\W*$|^\W*not covered\b"
    r"|\b(?:text|clauses?|documents?|passages?|excerpts?|information|handbook)\b[\w ]{0,20}"
    r" (?:do(?:es)? ?n[o'’]t|cannot)"
    r" (?:\w+ly )?(?:say|mention|specify|state|provide|contain|address|answer|include|give|cover (?:this|that))\b"
    r"|\bnot (?:\w+ly )?(?:covered|mentioned|specified|stated|provided|addressed) (?:in|by) the"
    r" (?:\w+ )?(?:text|clause|doc)"
    r"|\bno (?:information|mention)\b|\bI do(?: not|n['’]t) (?:know|have (?:\w+ ){0,2}information)"
    r"|(?:条款|文档|文本|资料|手册).{0,4}(?:未|没有)(?:涉及|提[及到]|说明|规定)",
    re.IGNORECASE,
)
RULE = re.compile(
    r"\b(?:must|shall|may|entitle\w*|eligible|allow\w*|permit\w*|forbid\w*|prohibit\w*|requir\w*|polic(?:y|ies)|rules?"
    r"|limits?|reimburs\w*|approv\w*|employees|staff|everyone|everybody"
    r"|you(?:['’]ll| will| also| do not| don['’]t| now| still)*"
    r" (?:can|could|should|get|receive|need|have to|qualify))\b"
    r"|必须|应当|须|可以|不得|不能|允许|禁止|有权|享[有受]|规定|制度|标准|上限|报销|审批",
    re.IGNORECASE,
)
SMALL_TALK = Phrase(
    "hello hi thanks thank noted note remember remembered keep mind understood ok okay sure done set saved help "
    "glad good great congratulations know letting told said mentioned earlier reminder remind file report last latest "
    "here found stored future today tomorrow 好 您好 谢谢 已 记住 记下 收到 明白 设置 提醒 文件 报告 之前 说过 明天"
    " 今天"
).words
ASKS_BACK = re.compile(r"(?!.*(?:else|help|question|know|其他|帮))(?=.*(?:\byour?\b|[你您])).*[?？]", re.IGNORECASE)
MIN_PERSONAL = 0.5
# The end of a text at which its sentence is over. After a figure or an abbreviation, a stop may yet go on.
AT_A_STOP = re.compile(
    r"(?:[!?。！？；]|\.\s|(?:[\])%*]|(?<![\w@/.])(?!(?:etc|approx|incl|inc|ltd|art|sec|max|min|mrs|www)\.)[a-z]{3,})\.)"
    r"[\"”’)*]*\s*$",
    re.IGNORECASE,
)
OPEN_TABLE = re.compile(r"(?:^[ \t]*\|.*\n?)+\Z", re.MULTILINE)

# It is given the quoted words and the sentences, and says whether the first support the second.
Judge = Callable[[str, str], bool]
# What the judge has said of each sentence, by its words and the numbers of its clauses.
Verdicts = dict[tuple[str, frozenset[int]], bool]


@dataclass(frozen=True)
class Quote:
    number: int
    clause: Clause
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.clause.text[self.start : self.end]


@dataclass(frozen=True)
class Finding:
    """An answer before it is stored."""

    basis: str
    text: str
    quotes: tuple[Quote, ...] = ()
    is_dated: bool = False


class Rejected(Exception):
    """Nothing of the reply can be shown. The message says why, for the run's trace."""


@dataclass
class CheckedSentence:
    line: int
    # The bullet or number that begins its line.
    prefix: str
    text: str
    cites: list[int]
    support: Support = field(default=Support(SupportVerdict.UNSUPPORTED))
    # It is about the user, or is the head of a list or a table, so it is kept beside others without a citation.
    is_aside: bool = False

    @property
    def is_supported(self) -> bool:
        return bool(self.support.passages)


def check_reply(
    reply: str, grounds: Grounds, *, judge: Judge, note: Callable[[str], None], verdicts: Verdicts | None = None
) -> Finding:
    """The reply without the sentences that no clause supports. `note` is told of each of those.

    A reply that is checked again as it grows keeps its `verdicts`, so that no sentence is judged twice.
    """
    sentences = list(_read_sentences(reply))
    last_cited = max((index for index, sentence in enumerate(sentences) if sentence.cites), default=len(sentences))
    for index, sentence in enumerate(sentences):
        if not sentence.is_aside and not NOT_COVERED.search(sentence.text):
            sentence.support = grounds.support(_bare(sentence), cites=sentence.cites, is_uncited=index > last_cited)
        is_first = not any(earlier.is_supported for earlier in sentences[:index])
        if not sentence.is_supported:
            said = Phrase(_bare(sentence))
            sentence.is_aside = sentence.is_aside or _asks_back(said) or _is_about_the_user(said, grounds)
        if sentence.is_supported or sentence.is_aside:
            continue
        fault = f"Not shown, because {sentence.support.verdict.value}: {sentence.text[:300]}"
        if is_first and (sentence.support.verdict == SupportVerdict.WRONG_FIGURE or VERDICT_WORD.match(sentence.text)):
            # It was the answer itself, and what follows only qualifies it.
            raise Rejected(fault)
        note(fault)
    if grounds.passes_over_the_point({passage for sentence in sentences for passage in sentence.support.passages}):
        raise Rejected("The reply is about another line of the clause than the question is.")
    supported = [sentence for sentence in sentences if sentence.is_supported]
    _settle_doubts(supported, judge, note, {} if verdicts is None else verdicts)
    if not any(sentence.is_supported for sentence in sentences):
        raise Rejected("No clause supports any sentence of the reply.")
    return _with_citations([sentence for sentence in sentences if sentence.is_supported or sentence.is_aside])


def says_not_covered(reply: str) -> bool:
    """True if its first sentence says so, or if its last is just "Not covered".

    A model that opens like that tends to go on with a guess.
    """
    sentences = [match[0] for match in sentences_of(reply)] or [""]
    is_verdict = re.fullmatch(r"(?:answer)?\W*not covered\W*", sentences[-1], re.IGNORECASE)
    return bool(NOT_COVERED.search(sentences[0]) or is_verdict)


def whole_sentences(growing: str) -> str:
    """The finished sentences of a reply that is still being written. More text cannot change how they are read."""
    text = MARKER_AFTER_STOP.sub(r"\2\1", growing[:MAX_CHARACTERS])
    if table := OPEN_TABLE.search(text):
        return text[: table.start()]
    start = LINE_START.match(text, text.rfind("\n") + 1)
    assert start
    body = text[start.end() :]
    # A sentence is whole once another has begun, so one is made to begin after a clear stop.
    whole = list(sentences_of(f"{body} A" if AT_A_STOP.search(body[-40:]) else body))[:-1]
    end = whole[-1].end() if whole else 0
    if not end or VERDICT_WORD.fullmatch(MARKER.sub("", body[:end])):
        return text[: start.start()]
    return text[: start.end() + end]


def personal_reply(reply: str, grounds: Grounds) -> str:
    """The sentences that state no rule, and say only what the user or their own tools said."""
    known = grounds.known.words | grounds.asked.words | SMALL_TALK
    kept = [each for each in _read_sentences(reply) if _states_nothing_new(Phrase(_bare(each)), known, grounds)]
    return _joined(kept, [sentence.text for sentence in kept])


def tells_of_the_user(reply: str, grounds: Grounds) -> bool:
    """Whether it draws on what is remembered, and is not merely the question turned round."""
    return any(_is_about_the_user(Phrase(_bare(sentence)), grounds) for sentence in _read_sentences(reply))


def only_asks_back(reply: str) -> bool:
    """True of "It depends. Where are you going?" """
    sentences = [Phrase(sentence.text) for sentence in _read_sentences(reply)]
    return bool(sentences) and _asks_back(sentences[-1]) and not any(sentence.figures for sentence in sentences)


def cited_numbers(text: str) -> list[int]:
    return [int(number) for marker in MARKER.findall(text) for number in re.findall(r"\d+", marker)]


def quoted(evidence: Sequence[Evidence], *, reason: str, wording: Wording) -> Finding:
    """The closest clauses in their own words, after the reason why no model's answer is given."""
    close = [item for item in evidence if item.is_close and item.clause.text][:QUOTED_CLAUSES]
    if not close:
        return Finding(Answer.Basis.NOT_COVERED, wording.none_close.format(reason=reason))
    quotes = tuple(_quote_of_match(item, number) for number, item in enumerate(close, start=1))
    opening = wording.closest.format(reason=reason)
    return Finding(Answer.Basis.QUOTED, "\n\n".join([opening, *quotations(quotes, wording)]), quotes)


def quotations(quotes: Iterable[Quote], wording: Wording) -> list[str]:
    return [f"[{quote.number}] {source(quote.clause, wording)}\n{quote.text}" for quote in quotes]


def source(clause: Clause, wording: Wording) -> str:
    version = clause.version
    return wording.name_source(version.document.name, version.number, clause.label, clause.page, ocr=clause.ocr)


def quote_from(clause: Clause, number: int, *, around: int = 0) -> Quote:
    """The whole of a short clause, and of a long one the part around that character."""
    item = Evidence(number, clause, clause.text[around : around + 40], characters=QUOTED_CHARACTERS)
    return Quote(number, clause, *item.span)


def _quote_of_match(item: Evidence, number: int) -> Quote:
    text = item.clause.text
    start = text.find(item.excerpt) if item.excerpt and len(text) > QUOTED_CHARACTERS else -1
    if start < 0:
        return quote_from(item.clause, number)
    return Quote(number, item.clause, start, start + len(item.excerpt))


def _read_sentences(reply: str) -> Iterator[CheckedSentence]:
    reply = LINK.sub(lambda link: link[1] or "", storable(reply[:MAX_CHARACTERS]))
    lines = MARKER_AFTER_STOP.sub(r"\2\1", reply).splitlines()
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=False)):
        start = LINE_START.match(line)
        assert start
        prefix, body = re.sub(r"[^\s\d.)*+>#-].*", "", start[0]), line[start.end() :]
        texts = [body] if body.startswith("|") else [match[0] for match in sentences_of(body)]
        if len(texts) > 1 and VERDICT_WORD.fullmatch(MARKER.sub("", texts[0])):
            # "No." stands or falls with its reason.
            texts[:2] = [("" if is_chinese(body) else " ").join(texts[:2])]
        for text in texts:
            is_head = bool(TABLE_RULE.fullmatch(line) or (TABLE_RULE.fullmatch(following) and not Phrase(text).figures))
            if is_head or any(char.isalnum() for char in MARKER.sub("", text)):
                yield CheckedSentence(
                    number, prefix, MARKER.sub("", text).strip(), cited_numbers(text), is_aside=is_head
                )


def _bare(sentence: CheckedSentence) -> str:
    return re.sub("[*`]", "", sentence.text)


def _asks_back(sentence: Phrase) -> bool:
    return bool(ASKS_BACK.fullmatch(sentence.text)) and not sentence.figures and not RULE.search(sentence.text)


def _is_about_the_user(sentence: Phrase, grounds: Grounds) -> bool:
    remembered_words = (sentence.words & grounds.known.words) - grounds.asked.words
    asked_values = {figure.value for figure in grounds.asked.figures}
    is_remembered = bool(remembered_words) or any(figure.value not in asked_values for figure in sentence.figures)
    known = grounds.known.words | grounds.asked.words | SMALL_TALK
    return is_remembered and _states_nothing_new(sentence, known, grounds) and _known_share(sentence, known) >= 0.75


def _states_nothing_new(sentence: Phrase, known: set[str], grounds: Grounds) -> bool:
    if _asks_back(sentence):
        return True
    own = [*grounds.known.figures, *grounds.asked.figures]
    for figure in sentence.figures:
        if not any(_is_same_amount(figure, each) for each in own):
            return False
    if grounds.speaks_of_a_rule(sentence):
        return False
    # A rule's words are the user's own only in a reminder or a name, such as "Ask for approval".
    rule_words = [word for word in RULE.findall(sentence.text) if not _is_about_the_task(word, sentence, grounds)]
    return not rule_words and _known_share(sentence, known) >= MIN_PERSONAL


def _is_same_amount(one: Figure, other: Figure) -> bool:
    return one.base == other.base or (one.value == other.value and "" in (one.unit, other.unit))


def _is_about_the_task(word: str, sentence: Phrase, grounds: Grounds) -> bool:
    names_one = re.search("remind|report|file|提醒|报告|文件", sentence.text, re.IGNORECASE) is not None
    is_noun = re.match("polic|rule|limit|reimburs|approv|staff|规定|制度|标准|报销|审批", word.lower()) is not None
    return names_one and is_noun and word.lower() in f"{grounds.personal} {grounds.question}".lower()


def _known_share(sentence: Phrase, known: set[str]) -> float:
    return len(sentence.words & known) / len(sentence.words) if sentence.words else 1


def _settle_doubts(
    sentences: list[CheckedSentence], judge: Judge, note: Callable[[str], None], verdicts: Verdicts
) -> None:
    """Ask the judge once about all doubtful sentences that have no verdict yet. Those it refutes lose their support."""
    doubtful = [sentence for sentence in sentences if sentence.support.verdict == SupportVerdict.DOUBTFUL]
    new = [sentence for sentence in doubtful if _claim(sentence) not in verdicts]
    if new:
        # The whole of what was shown, since the next sentence may hold the exception.
        items = dict.fromkeys(passage.item for sentence in new for passage in sentence.support.passages)
        clauses = "\n\n".join(f"{item.subject}\n{item.shown}" for item in items)
        verdict = judge(clauses, " ".join(map(_bare, new)))
        verdicts.update(dict.fromkeys(map(_claim, new), verdict))
    refuted = [sentence for sentence in doubtful if not verdicts[_claim(sentence)]]
    if not refuted:
        return
    fault = f"Not shown, because the judging call did not confirm it: {' '.join(map(_bare, refuted))[:300]}"
    if refuted[0] is sentences[0]:
        raise Rejected(fault)
    note(fault)
    for sentence in refuted:
        sentence.support = Support(SupportVerdict.UNSUPPORTED)


def _claim(sentence: CheckedSentence) -> tuple[str, frozenset[int]]:
    return _bare(sentence), frozenset(passage.item.number for passage in sentence.support.passages)


def _with_citations(sentences: list[CheckedSentence]) -> Finding:
    """The reader sees 1, 2, 3 in the order of the text, whatever numbers the evidence had."""
    numbers: dict[int, int] = {}
    texts = []
    for sentence in sentences:
        own = [numbers.setdefault(each.item.number, len(numbers) + 1) for each in sentence.support.passages]
        markers = "".join(f"[{number}]" for number in dict.fromkeys(own))
        stop = STOP.search(sentence.text)
        assert stop
        gap = " " if markers and not is_chinese(sentence.text) else ""
        texts.append(sentence.text[: stop.start()] + gap + markers + stop[0])
    passages = {passage for sentence in sentences for passage in sentence.support.passages}
    return Finding(Answer.Basis.CHECKED, _joined(sentences, texts), tuple(_quotes_of_passages(passages, numbers)))


def _joined(sentences: Sequence[CheckedSentence], texts: Sequence[str]) -> str:
    written, last = "", 0
    for line, group in groupby(zip(sentences, texts, strict=True), lambda pair: pair[0].line):
        pairs = list(group)
        written += "\n" * min(line - last, 2) + pairs[0][0].prefix
        written += "".join(text if is_chinese(text) else f"{text} " for _, text in pairs).rstrip()
        last = line
    return written.strip()


def _quotes_of_passages(passages: set[Passage], numbers: dict[int, int]) -> list[Quote]:
    """Passages that follow one another make one quote."""
    quotes: list[Quote] = []
    for passage in sorted(passages, key=lambda passage: (numbers[passage.item.number], passage.start)):
        clause, start = passage.item.clause, passage.start
        if quotes and quotes[-1].clause == clause and not clause.text[quotes[-1].end : start].strip():
            start = quotes.pop().start
        quotes.append(Quote(numbers[passage.item.number], clause, start, passage.end))
    return quotes
