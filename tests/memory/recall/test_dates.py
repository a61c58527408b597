from datetime import date

import pytest

from memory.recall.queries import named_periods

TODAY = date(2024, 1, 10)


@pytest.mark.parametrize(
    ("text", "first", "end"),
    [
        ("on May 8th, 2023", "2023-05-08", "2023-05-09"),
        ("the 8th of may 2023", "2023-05-08", "2023-05-09"),
        ("2023-05-08", "2023-05-08", "2023-05-09"),
        ("2023年5月8日", "2023-05-08", "2023-05-09"),
        ("Dec 2023", "2023-12-01", "2024-01-01"),
        ("2023年十二月", "2023-12-01", "2024-01-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("yesterday", "2024-01-09", "2024-01-10"),
        ("上周", "2024-01-01", "2024-01-08"),
        ("last month", "2023-12-01", "2024-01-01"),
        ("去年", "2023-01-01", "2024-01-01"),
        ("去年5月", "2023-05-01", "2023-06-01"),
    ],
)
def test_a_period_is_read(text, first, end):
    assert named_periods(text, today=TODAY) == [(date.fromisoformat(first), date.fromisoformat(end))]


@pytest.mark.parametrize("text", ["May I ask April?", "locker 4417", "2023-13-45", "30 February 2023", "ticket 120235"])
def test_what_only_looks_like_a_date_is_not(text):
    assert named_periods(text, today=TODAY) == []
