from pipelines.assistant.evidence import describe, search_more
from pipelines.execution import current


def search_policies(query: str) -> str:
    return describe(search_more(current(), query))
