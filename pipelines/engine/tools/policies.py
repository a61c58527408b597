from pydantic import BaseModel, Field

from pipelines.engine.services.policies import search_policies
from pipelines.engine.tools.base import Arguments, RunTool, on_worker
from pipelines.runs.readings import POLICY_TOOL


class SearchArguments(Arguments):
    query: str = Field(
        min_length=1,
        max_length=1000,
        description="What to find, in the language and the words that the documents would use, or a clause's number.",
    )
    as_of: str = Field(default="", description="An ISO date, to search the versions in force then. Empty for today.")


class SearchPolicies(RunTool):
    name: str = POLICY_TOOL
    description: str = (
        "Searches the organisation's policy documents, and returns the best clauses, each with a number to cite. "
        "Use it when the clauses that you have do not settle the question, or refer to another clause. "
        "`query` is a few words or a whole question, and `as_of` is for a question about another time."
    )
    args_schema: type[BaseModel] = SearchArguments

    def _run(self, query: str, as_of: str = "") -> str:
        return on_worker(search_policies, query, as_of)
