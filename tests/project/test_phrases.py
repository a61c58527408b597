"""Each sentence that a page may show has its entry in `project.phrases`, and each entry its sentence in the source."""

import ast
import re
from functools import cache
from string import Formatter

from django.utils import translation

from project.phrases import SENTENCE_BREAK, recognise, translated
from project.phrases.sentences import FOR_PAGES, SENTENCES
from tests.support.installation import ROOT

# The modules whose errors reach a browser, directly or stored on a job.
SHOWN = [
    "archive/backups/store",
    "archive/backups/postgresql",
    "archive/backups/sqlite",
    "archive/erasure/",
    "archive/forgetting/ledger",
    "archive/cold/messages",
    "archive/cold/reconciliation",
    "memory/blocks",
    "memory/database",
    "memory/jsonl",
    "memory/text",
    "memory/times",
    "memory/users",
    "memory/secrets",
    "memory/entities",
    "memory/chats/log",
    "memory/facts/",
    "memory/models/facts",
    "memory/knowledge/",
    "memory/recall/queries",
    "memory/search/chroma",
    "memory/search/embedders/endpoint",
    "memory/storage/",
    "pipelines/assistant/questions",
    "pipelines/journal/scopes",
    "pipelines/learning/prompts",
    "pipelines/learning/summaries",
    "pipelines/llm/client",
    "pipelines/llm/replies",
    "pipelines/reminders/schedule",
    "pipelines/runs/",
    "project/admin/",
    "project/health/probes",
    "project/health/report",
    "project/schedule/",
    "project/accounts",
]
# Only commands use these.
NOT_SHOWN = ("memory/facts/imports.py", "memory/facts/records.py", "memory/knowledge/folders.py")
ERRORS = re.compile(
    "Conflict|Forbidden|InvalidInput|NotFound|TooLarge|Unavailable|Unreachable|LimitReached|Unusable.*|.+(?:ge|ma|er)Error"
)
# Advice that only a shell can follow, which pages therefore keep.
FOR_THE_SHELL = re.compile(r"crewkeep (worker|beat|serve|migrate|add_crew|archive --verify)")
BLANK = "\N{OBJECT REPLACEMENT CHARACTER}"


def text_of(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(text_of(part) or BLANK for part in node.values)
    return None


@cache
def trees():
    paths = (
        path for package in ("archive", "memory", "pipelines", "project") for path in (ROOT / package).rglob("*.py")
    )
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in paths}


def is_composed(sentence):
    """A blank may also be a whole sentence before this one, or a part of a word."""
    return bool(re.search(f"^{BLANK} [A-Z`]|{BLANK}[a-z]", sentence))


def raised_sentences():
    for path, tree in sorted(trees().items()):
        for node in ast.walk(tree) if path.startswith(tuple(SHOWN)) and path not in NOT_SHOWN else ():
            is_error = isinstance(node, ast.Call) and node.args and ERRORS.fullmatch(ast.unparse(node.func))
            sentences = SENTENCE_BREAK.split(text_of(node.args[0]) or "") if is_error else []
            yield from ((path, each) for each in sentences if re.search("[a-z]", each) and not is_composed(each))


def test_every_error_that_a_page_may_show_is_known():
    assert [start for start in SHOWN if not any(path.startswith(start) for path in trees())] == []
    assert [(path, sentence) for path, sentence in raised_sentences() if not recognise(sentence)] == []


def test_every_known_sentence_is_still_written_somewhere():
    others = (tree for path, tree in trees().items() if not path.startswith("project/phrases/"))
    source = "\n".join(text for tree in others for node in ast.walk(tree) if (text := text_of(node)))

    def longest_part(known):
        return max((words.strip(" .()") for words, *_ in Formatter().parse(known)), key=len)

    assert [known for known in (*SENTENCES, *FOR_PAGES) if longest_part(known) not in source] == []


def test_a_page_names_a_command_only_where_nothing_else_would_do():
    kept = [each for each in (*SENTENCES, *FOR_PAGES.values()) if re.search(r"`crewkeep|`recall|--\w", each)]

    assert [each for each in kept if not FOR_THE_SHELL.search(each)] == []
    assert (
        translated("a.pdf has no version 7. `crewkeep documents versions` lists the ones it has.")
        == "a.pdf has no version 7."
    )


def test_every_known_sentence_has_its_chinese_with_the_same_blanks():
    def blanks(text):
        return {name for _, name, *_ in Formatter().parse(text) if name}

    with translation.override("zh-hans"):
        chinese = {known: translation.gettext(known) for known in filter(None, (*SENTENCES, *FOR_PAGES.values()))}

    assert [known for known, text in chinese.items() if text == known or blanks(text) != blanks(known)] == []


def test_sentences_are_translated_one_by_one_and_what_people_typed_stays_as_it_is():
    with translation.override("zh-hans"):
        assert (
            translated("The job prune failed: The file is empty. Who knows why.")
            == "任务 prune 失败：文件为空。Who knows why."
        )
        assert "'{0} The file is empty.'" in translated(
            "There is no user named '{0} The file is empty.'. Check the spelling."
        )
