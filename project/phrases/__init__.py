"""Puts errors, warnings and findings into the language of whoever reads a page.

They are written in English, often by a worker and long before anyone reads them, and stored as text. Commands, logs
and the API show that text as it is. A page looks each sentence up in `sentences`, and leaves an unknown one in English.
"""

import re
from functools import cache
from string import Formatter

from django.utils.translation import gettext

from project.phrases.sentences import FOR_PAGES, SENTENCES

SENTENCE_BREAK = re.compile(r"(?<=[^ .]\.) +")
# Anything longer is no sentence of ours, and would be slow to match.
LONGEST = 2500


def translated(text: object) -> str:
    sentences = filter(None, map(_translated, SENTENCE_BREAK.split(str(text))))
    return " ".join(sentences).replace("。 ", "。")


def recognise(sentence: str) -> tuple[str, dict[str, str]] | None:
    """The known sentence that this is, and what stands in its blanks."""
    for known, pattern in _patterns() if len(sentence) <= LONGEST else ():
        if found := pattern.fullmatch(sentence):
            return known, found.groupdict()
    return None


def _translated(sentence: str) -> str:
    recognised = recognise(sentence)
    if recognised is None:
        return sentence
    known, blanks = recognised
    wording = FOR_PAGES.get(known, known)
    # Other blanks hold names and figures, which must stay as they are.
    blanks |= {name: _translated(text) for name, text in blanks.items() if name.startswith("phrase")}
    return wording and gettext(wording).format(**blanks)


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    """The longest come first, so that a general sentence does not take the place of a particular one."""

    def pattern(known: str) -> re.Pattern[str]:
        parts = Formatter().parse(known)
        return re.compile("".join(re.escape(words) + (f"(?P<{name}>.+?)" if name else "") for words, name, *_ in parts))

    return [(known, pattern(known)) for known in sorted([*SENTENCES, *FOR_PAGES], key=len, reverse=True)]
