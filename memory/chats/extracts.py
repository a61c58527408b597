"""A summary without a model: the sentences that cover most of what a conversation was about, in their own order."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from memory.facts.secrets import find_secret
from memory.models.chats import Message, Role
from memory.search.tokens import tokenize

HAN = "\u3400-\u9fff"
WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]{{1,30}}")
SENTENCE_END = re.compile(r"(?<=[。！？；])|(?<=[.!?])\s+(?![a-z])|\n+")


@dataclass(frozen=True)
class Sentence:
    line: str
    terms: frozenset[str]
    words: int
    weight: float


def sentences(text: str) -> list[str]:
    return [sentence for piece in SENTENCE_END.split(text) if (sentence := piece.strip())]


def without_secrets(text: str) -> str:
    """A summary is replayed into prompts long after the log is gone, so it follows the same rule as a fact."""
    if not find_secret(text):
        return text
    kept = "\n".join(sentence for sentence in sentences(text) if not find_secret(sentence))
    # A private key runs over many lines, of which only the first gives it away.
    return "" if "PRIVATE KEY" in text else kept


def count_words(text: str) -> int:
    """Words, with each Chinese character counted as one."""
    return len(WORD.findall(text))


def first_words(text: str, limit: int) -> str:
    for count, word in enumerate(WORD.finditer(text)):
        if count == limit:
            return text[: word.start()].rstrip() + "…"
    return text


def extract_summary(earlier: str, messages: Sequence[Message], words: int) -> str:
    """Choose from the lines of the earlier summary and the sentences of the messages since."""
    longest = max(words // 3, 1)
    offered = [_sentence("", first_words(line, longest), weight=1.5) for line in earlier.splitlines()]
    for message in messages:
        # Answers can be looked up again. What the user said cannot.
        weight = 1.5 if message.role == Role.USER else 1.0
        speaker = f"{message.speaker}: "
        offered += [
            _sentence(speaker, first_words(text, longest), weight)
            for text in sentences(without_secrets(message.content))
        ]
    return "\n".join(offered[position].line for position in sorted(_choose(offered, words)))


def _sentence(speaker: str, text: str, weight: float) -> Sentence:
    return Sentence(speaker + text, frozenset(tokenize(text)), count_words(speaker + text), weight)


def _choose(offered: Sequence[Sentence], room: int) -> list[int]:
    """Take the sentence that adds most for its length, again and again. A term counts once, so repeats add nothing."""
    counts = Counter(term for sentence in offered for term in sentence.terms)
    # A topic recurs, while filler is everywhere. Long words and figures are seldom filler.
    worth = {
        term: (1 + math.log(count)) * math.log(1 + len(offered) / count) * (2 if _is_specific(term) else 1)
        for term, count in counts.items()
    }

    def gain(position: int) -> float:
        sentence = offered[position]
        # fsum does not depend on the order of a set, so every process picks the same sentences.
        return sentence.weight * math.fsum(worth[term] for term in sentence.terms) / (sentence.words + 8)

    chosen: list[int] = []
    candidates = list(range(len(offered)))
    while candidates := [position for position in candidates if offered[position].words <= room]:
        best = max(candidates, key=gain)
        if not gain(best):
            break
        chosen.append(best)
        room -= offered[best].words
        worth.update(dict.fromkeys(offered[best].terms, 0.0))
    return chosen


def _is_specific(term: str) -> bool:
    return term.isdigit() or (term.isalpha() and len(term) > 5)
