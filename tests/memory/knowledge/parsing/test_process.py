import psutil
import pytest

from memory.errors import InvalidInput, TooLarge
from memory.knowledge.parsing import _idle, parse, parse_within_limits
from tests.support.documents import paragraph, rewritten, saved_picture, scanned, word

RULES = b"Article 1 Give notice.\nArticle 2 Keep receipts."


def parse_apart(data, filename, on_page=lambda *_: None):
    return parse_within_limits(data, filename, on_page=on_page)


def swollen():
    """A small Word file that swells to hundreds of megabytes once it is parsed."""
    filler = b"<w:bookmarkEnd/>" * 3_000_000
    return rewritten(word(paragraph("Text")), lambda _, xml: xml.replace(b"<w:body>", b"<w:body>" + filler))


def test_one_process_serves_file_after_file_with_the_callers_limits(settings):
    assert parse_apart(RULES, "rules.txt") == parse(RULES, "rules.txt")
    first = _idle[-1].process.pid
    settings.CREWKEEP_MAX_DOCUMENT_LINES = 0

    with pytest.raises(TooLarge, match="CREWKEEP_MAX_DOCUMENT_LINES"):
        parse_apart(RULES, "rules.txt")
    assert _idle[-1].process.pid == first


@pytest.mark.parametrize(("setting", "limit"), [("CREWKEEP_MAX_PARSING_MB", 150), ("CREWKEEP_MAX_PARSING_SECONDS", 0)])
def test_a_file_past_a_limit_ends_its_process_and_the_next_file_is_read(settings, setting, limit):
    parse_apart(RULES, "rules.txt")
    pid, usual = _idle[-1].process.pid, getattr(settings, setting)
    setattr(settings, setting, limit)

    with pytest.raises(TooLarge, match=setting):
        parse_apart(swollen(), "big.docx")

    assert not psutil.pid_exists(pid)
    setattr(settings, setting, usual)
    assert len(parse_apart(RULES, "rules.txt")[0].clauses) == 2


def test_a_reader_that_dies_fails_only_its_file():
    parse_apart(RULES, "rules.txt")
    reader = _idle[-1].process

    with pytest.raises(InvalidInput, match="crash"):
        parse_apart(saved_picture(scanned("Text")), "scan.png", on_page=lambda *_: reader.kill())
