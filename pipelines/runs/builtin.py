"""The crews that every installation has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Builtin:
    source: str
    required_inputs: tuple[str, ...]
    # The dotted path of a function that takes the Execution and does the run, in place of one plain kickoff.
    driver: str = ""


BUILTINS = {
    "policy-assistant": Builtin(
        source="pipelines.assistant.answering:answer",
        required_inputs=("question",),
        driver="pipelines.assistant.answering.answer",
    ),
    "sales-analysis": Builtin(
        source="pipelines.engine.crews.sales_analysis.crew:SalesAnalysis",
        required_inputs=("figures",),
    ),
}
