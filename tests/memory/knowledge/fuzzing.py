"""What the fuzz tests of the splitter and of Word's numbers assert."""

import re
import sys

WORD = re.compile("W[a-j]{4}z")
SMALL, GROWTH = 50, 4


def unique_word(index):
    return "W" + "".join(chr(ord("a") + int(digit)) for digit in f"{index:04}") + "z"


def assert_no_word_is_lost(document, source):
    """A word is in a clause, once and in order, or else in the title or a heading above one."""
    in_text = WORD.findall(" ".join(clause.text for clause in document.clauses))
    headings = [document.title, *(heading for clause in document.clauses for heading in clause.path)]
    assert in_text == sorted(set(in_text))
    assert {*in_text, *WORD.findall(" ".join(headings))} == set(WORD.findall(source))
    assert all(clause.label and clause.text for clause in document.clauses)


def assert_linear(function, argument_of_size):
    """Lines of Python are counted, since times would vary. Quadratic work would grow by the square of `GROWTH`."""
    small, large = argument_of_size(SMALL), argument_of_size(SMALL * GROWTH)
    function(small)  # Patterns are compiled on first use.
    assert lines_run(function, large) < 1.5 * GROWTH * lines_run(function, small)


def lines_run(function, argument):
    count = 0

    def trace(frame, event, value):
        nonlocal count
        count += event == "line"
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(argument)
    finally:
        sys.settrace(before)
    return count
