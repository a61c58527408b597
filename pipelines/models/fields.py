import json
from typing import Any

from django.db import models


class OrderedJSONField(models.JSONField):
    """JSON kept as text. PostgreSQL's jsonb sorts keys, and a replayed value must give the same prompt again."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return json.dumps(value, ensure_ascii=False)
