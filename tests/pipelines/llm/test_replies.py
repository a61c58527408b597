import pytest

from pipelines.llm.replies import json_objects, without_thinking

OBJECT = {"answer": "Yes {really}", "citations": [{"number": 1}]}
JSON = '{"answer": "Yes {really}", "citations": [{"number": 1}]}'


@pytest.mark.parametrize(
    "reply",
    [
        JSON,
        f"```json\n{JSON}\n```",
        f"Sure {{as asked}}, here it is: {JSON} Anything else? :-}}",
        f'<think>Perhaps {{"answer": "No"}}</think>\n{JSON}',
        f'Perhaps {{"answer": "No"}}</think>{JSON}',
        f"[{JSON}]",
        JSON.replace('"', "'"),
        JSON.replace("}]", "},],"),
        '{answer: "Yes {really}", citations: [{number: 1}]} Done.',
        JSON.removesuffix("]}"),
    ],
)
def test_an_object_is_found_however_it_is_wrapped(reply):
    assert json_objects(reply) == [OBJECT]


def test_several_objects_keep_their_order():
    assert json_objects('First {"a": 1}, then {"b": 2,} and {"c": 3}') == [{"a": 1}, {"b": 2}, {"c": 3}]


def test_quotation_marks_left_bare_inside_a_string_are_kept():
    assert json_objects('{"quote": "所称"工资"是指报酬", "number": 1}') == [
        {"quote": '所称"工资"是指报酬', "number": 1}
    ]


@pytest.mark.parametrize("reply", ["", "No idea.", "{not json}", '<think>{"answer": "unfinished"}'])
def test_a_reply_without_an_object_gives_none(reply):
    assert json_objects(reply) == []


def test_a_runaway_reply_gives_nothing_instead_of_overflowing_the_stack():
    assert json_objects('{"a":' * 100_000) == []


def test_thoughts_are_dropped_from_prose():
    assert without_thinking("<think>Hm.</think>\n\nThe report.") == "The report."
