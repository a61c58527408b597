"""The two questions about wording that forgetting asks: is this the same sentence, and does this repeat a fact?

Neither finds copies, which is the job of links. Both take time in proportion to the text, however much is forgotten.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from memory.chats.summaries import HAN, sentences
from memory.search.tokens import is_word_pair, is_word_part, normalize, stem, tokenize

# A shorter sentence, such as "Yes", says nothing about anyone, and is typed in many conversations.
MIN_WORDS, MIN_CHARS = 3, 8
# A sentence this long, or with a figure in it, is no chance part of a longer one, as "I like tea" is.
DISTINCT_WORDS = 8
# A copy that was cut to fit a prompt ends in an ellipsis, and is known by this many words.
OPENING_WORDS = 6

LETTERS = rf"[^\W_{HAN}]+"
PIECE = re.compile(rf"(?P<word>[{HAN}]|{LETTERS}(?:(?:['’-]|[.,](?=\d)){LETTERS})*)|[^\s]|\n")
JOINT = re.compile(
    r"\b(?:and|but|because|so|since|as|that|now|too|also|with|what|how|hi|hello|hey|btw)\b"
    r"|因为|但是?|所以|而且|[你您]好|(?<=了)"
)
JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\n")
# A fact says "the user lives" for "I live", and that is still the user's sentence.
FIRST_PERSON = {
    re.compile(r"\b(?:the )?user['’]s\b", re.IGNORECASE): "my",
    re.compile(r"\b(?:the )?user is\b|\bi['’]m\b", re.IGNORECASE): "i am",
    re.compile(r"\b(?:the )?user has\b|\bi['’]ve\b", re.IGNORECASE): "i have",
    re.compile(r"\b(?:the )?user\b", re.IGNORECASE): "i",
    re.compile("用户"): "我",
}
# And a reply says "you live".
SECOND_PERSON = {
    re.compile(r"\byour\b", re.IGNORECASE): "my",
    re.compile(r"\byou(?: are|['’]re)\b", re.IGNORECASE): "i am",
    re.compile(r"\byou\b", re.IGNORECASE): "i",
    re.compile("[你您](?!好)"): "我",
}

PERSON = "<person>"
PERSONAL = re.compile(r"\b(?:i|me|my|mine|you|your|yours|user)\b|[我你您]|用户")
# "Mine is…" does not say what is.
ONESELF = re.compile(r"\b(?:i|me|my|we|our)\b|我(?!的是)", re.IGNORECASE)
GRAMMAR = re.compile(r"\b(?:user|mine|yours|not|no)\b|用户|喜欢|[我你您的了是在有叫很对和也住不]")
QUESTION = re.compile(r"[?？吗呢]\W*$")
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
CODE = re.compile(r"(?!(?:19|20)\d\d$)(?=.*\d).{3,}")
# So that "pregnant" meets "pregnancy", and "allergic" meets "allergy".
ENDING = re.compile(r"(?<=[a-z]{3}[ae]n)[tc]$|(?<=[a-z]{5})i$")
# Any answer may use one of these, so alone it gives nothing away. With the rest of its fact, it does.
EVERYDAY = """
    account address after all always annual answer ask based before best book brief business call called card change
    city claim code colleague come company contact currently daily date day days department detail document drink
    during each early eat email employee end enjoy every expense favourite favorite file find first form full get give
    go good got help high holiday home hour job join just keep kind last late leave like live located long love low
    made make manager may meeting month more most move must name named need never new next note now number office often
    old one only order other out over own part pay people per person phone place plan policy prefer project question
    really remember reply report request rule said same say see send set short sick speak staff start still take team
    three time today tomorrow travel two type up use usually very want way week well work write year yes
    monday tuesday wednesday thursday friday saturday sunday january february march april june july august september
    october november december
    工作 公司 员工 部门 经理 同事 现在 目前 已经 今天 明天 今年 每天 每月 每年 时间 可以 需要 希望 使用 回答 问题 申请
    办公 公室 上班 出差 请假 年假 假期 项目 名字 号码 一个 一名 一位 没有 经常 记住 地址 电话 计划 报告 制度 规定
"""


class Sentences:
    """A set of sentences that can be looked for in a text, whatever their case, spacing and punctuation."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        # A tree of words. Under the key None, a node lists the labels of the sentences that end there.
        self._tree: dict[Any, Any] = {}
        for text in texts:
            self.add(text)

    def add(self, text: str, label: Any = True) -> None:
        for sentence in sentences(text):
            words, _ = _words(sentence)
            if len(words) >= MIN_WORDS or len(sentence) >= MIN_CHARS:
                node = self._tree
                for word in words:
                    node = node.setdefault(word, {})
                node.setdefault(None, []).append(label)

    def stated_in(self, text: str) -> bool:
        """Whether the text says one of them, as a sentence or a clause of its own."""
        if not self._tree:
            return False
        words, joints = _words(text)
        return any(
            {start, end} <= joints or end - start >= DISTINCT_WORDS or any(map(CODE.match, words[start:end]))
            for start, end, node in self._walk(words)
            if None in node
        )

    def perhaps_stated_in(self, text: str) -> bool:
        """Whether the text has the words of one, and only a reader could tell "tea daily" from "tea cakes".

        Everyday words count only at the start of a clause, because "Can I work from home?" states nothing.
        """
        if not self._tree:
            return False
        words, joints = _words(text)
        return any(
            start in joints or _uncommon(_claim("".join(map(_spaced, words[start:end]))))
            for start, end, node in self._walk(words)
            if None in node
        )

    def copied_in(self, text: str) -> list[list[Any]]:
        """The labels of each one that occurs anywhere in the text, whole or cut short."""
        found = []
        for piece, is_cut in _cut_pieces(text) if self._tree else ():
            words, _ = _words(piece)
            for start, end, node in self._walk(words):
                # The last word before an ellipsis may be only the start of one.
                if is_cut and end == len(words) - 1 and end - start >= OPENING_WORDS:
                    found += _labels_below(node)
                elif None in node:
                    found.append(node[None])
        return found

    def _walk(self, words: list[str]) -> Iterator[tuple[int, int, dict[Any, Any]]]:
        for start in range(len(words)):
            node, end = self._tree, start
            while end < len(words) and words[end] in node:
                node, end = node[words[end]], end + 1
                yield start, end, node


def same_words(text: str) -> tuple[str, ...]:
    """Equal for texts that `Sentences` takes for the same."""
    return tuple(_words(text)[0])


def as_said_by_user(reply: str) -> str:
    for pattern, replacement in SECOND_PERSON.items():
        reply = pattern.sub(replacement, reply)
    return reply


def _spaced(word: str) -> str:
    return word if re.match(f"[{HAN}]", word) else f" {word} "


def _words(text: str) -> tuple[list[str], set[int]]:
    """The words, and the positions between them at which a clause can begin or end."""
    text = JSON_ESCAPE.sub(lambda escape: chr(int(escape[1] or "a", 16)), text)
    for pattern, replacement in FIRST_PERSON.items():
        text = pattern.sub(replacement, text)
    words: list[str] = []
    joints = {0}
    for piece in PIECE.finditer(JOINT.sub(r",\g<0>;", normalize(text))):
        if piece["word"]:
            words.append(stem(piece["word"]))
        else:
            joints.add(len(words))
    return words, joints | {len(words)}


def _cut_pieces(text: str) -> list[tuple[str, bool]]:
    *cut, last = text.split("…")
    return [*((piece, True) for piece in cut), (last, False)]


def _labels_below(node: dict[Any, Any]) -> list[list[Any]]:
    found: list[Any] = []
    waiting = [node]
    while waiting:
        for word, child in waiting.pop().items():
            (found if word is None else waiting).append(child)
    return found


def statement_of(fact: str, message: str) -> str:
    """The user's own words for a fact: the part of the message that it came from, without what else they said."""
    wanted = _terms(fact) - {PERSON}
    said = sentences(message)
    best = max(said, key=lambda sentence: (len(wanted & _terms(sentence)), not QUESTION.search(sentence)), default="")
    clauses = re.split(r"(?<=[,;，；])(?!\d)|(?= (?:and|but|so|because) )", best)
    bearing = [position for position, clause in enumerate(clauses) if wanted & _terms(clause)]
    if not bearing:
        return "\n".join(sentence for sentence in said if ONESELF.search(sentence) and not QUESTION.search(sentence))
    return re.sub(r"^ (?:and|but|so|because) ", "", "".join(clauses[bearing[0] : bearing[-1] + 1]))


def stands_for(statement: str, fact: str) -> bool:
    """Whether these words would say the fact in any conversation. A reply such as "300 dollars" needs its question."""
    wanted, said = _claim(fact), _claim(statement)
    if ONESELF.search(statement) and any(term.isalpha() for term in _uncommon(wanted & said)):
        return True
    return bool(wanted - {PERSON}) and wanted <= said


class Particulars:
    """What would give the forgotten things away: single terms, and sets of terms that make up a whole statement."""

    def __init__(
        self, *, facts: Iterable[str] = (), statements: Iterable[str] = (), others: Iterable[str] = ()
    ) -> None:
        """Any uncommon word of a fact is particular. Of longer talk, only names, codes and whole statements are."""
        self._terms: set[str] = set()
        claims = set()
        for sentence in (sentence for fact in facts for sentence in sentences(fact)):
            claims.add(_claim(sentence))
            self._terms |= _uncommon(_claim(sentence))
        for sentence in (sentence for text in statements for sentence in sentences(text)):
            self._terms |= _names_and_codes(sentence)
            if not QUESTION.search(sentence) and _uncommon(_claim(sentence)):
                claims.add(_claim(sentence))
        for text in others:
            self._terms |= _names_and_codes(text)

        # Each claim is filed under its rarest term, so that a sentence is compared with few of them.
        counts = Counter(term for claim in claims for term in claim)
        self._claims = defaultdict(list)
        for claim in claims:
            if len(claim) > 1:
                self._claims[min(claim, key=counts.__getitem__)].append(claim)

    def found_in(self, text: str) -> set[frozenset[str]]:
        """The particulars that the text gives away, each within one sentence."""
        return {particular for sentence in sentences(text) for particular in self.held_by(sentence)}

    def held_by(self, source: str) -> set[frozenset[str]]:
        """The particulars that a writer could have put together from this source."""
        terms = _terms(source)
        single = {frozenset([term]) for term in self._terms.intersection(terms)}
        return single | {claim for term in terms for claim in self._claims.get(term, ()) if claim <= terms}

    def repeated_in(self, text: str, *, other_sources: Callable[[], Iterable[str]] = tuple) -> bool:
        """Whether the text has something particular which none of its other sources could have given it."""
        found = self.found_in(text)
        for source in other_sources() if found else ():
            held = _terms(source)
            found = {particular for particular in found if not particular <= held}
            if not found:
                break
        return bool(found)


@lru_cache(maxsize=2000)
def _terms(text: str) -> frozenset[str]:
    """Stems, pairs of Chinese characters, and whether the text speaks of the user."""
    terms = {ENDING.sub("", term) for term in tokenize(text) if not is_word_pair(term) and not _is_character(term)}
    return frozenset(terms | {PERSON} if PERSONAL.search(normalize(text)) else terms)


def _is_character(term: str) -> bool:
    return len(term) == 1 and is_word_part(term)


def _claim(sentence: str) -> frozenset[str]:
    return _terms(GRAMMAR.sub(" ", normalize(sentence))) | (_terms(sentence) & {PERSON})


def _uncommon(terms: Iterable[str]) -> set[str]:
    """Small numbers and years are as common as everyday words."""
    everyday = _terms(EVERYDAY) | {PERSON}
    words = {term for term in terms if term not in everyday and len(term) > 1}
    return {word for word in words if word.isalpha() or CODE.match(word)}


def _names_and_codes(text: str) -> set[str]:
    return _uncommon(_terms(" ".join(NAME.findall(text)))) | set(filter(CODE.match, _terms(text)))
