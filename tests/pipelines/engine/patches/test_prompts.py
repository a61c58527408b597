import pytest

CODE = """
    def build():
        clerk = Agent(role="Clerk of {question}", goal="Answer {question}", backstory="{other}", tools=[tally])
        return crew_of(step("Write on {question} and {other}.", clerk), step("Polish it.", clerk))
"""


@pytest.mark.parametrize("question", ["what is {tools} or {question}?", "{other} {input} {backstory} 年假"])
def test_an_input_reaches_the_model_as_typed(question, add_code, run_crew, model):
    add_code(CODE)

    run_crew("mine", {"question": question, "other": "{question}"})

    system, prompt = (message["content"] for message in model.requests[0].messages)
    assert f"Write on {question} and {{question}}." in prompt
    assert f"You are Clerk of {question}. {{question}}" in system
    assert f"Answer {question}" in system


def test_one_tasks_output_reaches_the_next_as_written(add_code, run_crew, model):
    add_code(CODE)
    model.script("Use {tools} and {tool_names}.")

    run_crew("mine", {"question": "a", "other": "b"})

    assert "Use {tools} and {tool_names}." in model.requests[1].text


def test_text_that_postgresql_rejects_is_stored_and_passed_on(add_shape, run_crew, model):
    model.script("nul \x00 here")

    run = run_crew(add_shape("simple"), {"topic": "lone \ud800"})

    assert run.error == ""
    assert "lone \ufffd" in model.requests[0].text
    assert "nul \ufffd here" in model.requests[1].text
