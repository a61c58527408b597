from memory.times import parse_day
from pipelines.assistant.evidence import describe, search_more
from pipelines.execution import current


def search_policies(query: str, as_of: str) -> str:
    day = parse_day(as_of) if as_of else None
    return describe(search_more(current(), query, day), day=day)
