"""Marks the words that changed in a clause."""

import re
from difflib import SequenceMatcher

from django.utils.html import format_html, format_html_join

from memory.knowledge.changes import Change

# A word in alphabets that use spaces, and a character elsewhere.
WORD = re.compile(r"[A-Za-z0-9]+|.", re.DOTALL)
# Comparing takes time in the square of the length, so a longer clause is shown as replaced whole.
MAX_WORDS = 5000


def marked_up(change: Change) -> str:
    old, new = (WORD.findall(clause.text) if clause else [] for clause in (change.old, change.new))
    if max(len(old), len(new)) > MAX_WORDS:
        old, new = ["".join(old)], ["".join(new)]
    spans = [
        ("".join(old[start:end]), "".join(new[new_start:new_end]))
        for _, start, end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes()
    ]
    return format_html_join("", "{}", ([marked(was, now)] for was, now in spans))


def marked(was: str, now: str) -> str:
    return was if was == now else format_html("<del>{}</del><ins>{}</ins>", was, now)
