"""A stored run finds its model calls again by their prompts, and those describe the tools.

When this fails, runs that are unfinished at an upgrade will ask the model again, and may then call a tool again.
"""

from crewai.tools.structured_tool import format_description_for_llm
from crewai.utilities.agent_utils import convert_tools_to_openai_schema

from pipelines.engine.memory import memory_tools
from pipelines.engine.tools import TOOLS
from pipelines.journal.scopes import digest

IN_STORED_RUNS = {
    "search_policies": "5af3a354e0116e0a",
    "write_file": "8d5eebf73378f408",
    "read_file": "7bf0978e76df510d",
    "list_files": "e2bf23a59761f905",
    "set_reminder": "3a30f7377a535918",
    "recall": "3b1ca7b6b846efe3",
    "search_conversations": "d0df940bf30e89f1",
    "remember": "075aa3452abcd31a",
    "append_core_note": "ecf157674754f9a7",
    "replace_core_note": "d0fa3ba31fba8456",
    "note_for_conversation": "2330137214a5c6bc",
}


def digest_of(tool):
    native = convert_tools_to_openai_schema([tool])[0]
    in_text = format_description_for_llm(tool.name, tool.args_schema, tool.description)
    for_the_planner = str(tool), repr(tool)
    return digest(native, in_text, *for_the_planner)[:16]


def test_a_model_is_told_of_each_tool_in_the_words_that_stored_runs_hold():
    tools = [*(tool_class() for tool_class in TOOLS.values()), *memory_tools()]

    assert {tool.name: digest_of(tool) for tool in tools} == IN_STORED_RUNS
