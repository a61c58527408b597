import psutil
import pytest

from memory.errors import InvalidInput, TooLarge
from memory.knowledge import progress
from memory.knowledge.parsing import _idle, parse, parse_within_limits
from tests.support.documents import paragraph, rewritten, saved_picture, scanned, word

RULES = b"Article 1 Give notice.\nArticle 2 Keep receipts."


def swollen():
    """A small Word file that swells to hundreds of megabytes once it is parsed."""
    filler = b"<w:bookmarkEnd/>" * 3_000_000
    return rewritten(word(paragraph("Text")), lambda _, xml: xml.replace(b"<w:body>", b"<w:body>" + filler))


def test_one_process_serves_file_after_file_with_the_callers_limits(settings):
    assert parse_within_limits(RULES, "rules.txt") == parse(RULES, "rules.txt")
    first = _idle[-1].process.pid
    settings.CREWKEEP_MAX_DOCUMENT_LINES = 0

    with pytest.raises(TooLarge, match="CREWKEEP_MAX_DOCUMENT_LINES"):
        parse_within_limits(RULES, "rules.txt")
    assert _idle[-1].process.pid == first


@pytest.mark.parametrize(("setting", "limit"), [("CREWKEEP_MAX_PARSING_MB", 150), ("CREWKEEP_MAX_PARSING_SECONDS", 0)])
def test_a_file_past_a_limit_ends_its_process_and_the_next_file_is_read(settings, setting, limit):
    parse_within_limits(RULES, "rules.txt")
    pid, usual = _idle[-1].process.pid, getattr(settings, setting)
    setattr(settings, setting, limit)

    with pytest.raises(TooLarge, match=setting):
        parse_within_limits(swollen(), "big.docx")

    assert not psutil.pid_exists(pid)
    setattr(settings, setting, usual)
    assert len(parse_within_limits(RULES, "rules.txt")[0].clauses) == 2


def test_a_reader_that_dies_fails_only_its_file():
    parse_within_limits(RULES, "rules.txt")
    reader = _idle[-1].process

    with pytest.raises(InvalidInput, match="crash"), progress.listening(lambda *_: reader.kill()):
        parse_within_limits(saved_picture(scanned("Text")), "scan.png")
