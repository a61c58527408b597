from typing import Any

from django.core import checks

from memory.errors import InvalidInput
from memory.search.embedder_setting import chosen_embedder


def check_embedder(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        chosen_embedder()
    except InvalidInput as error:
        return [checks.Error(str(error), id="knowledge.E001")]
    return []
