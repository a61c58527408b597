import pytest

from pipelines.assistant.quotes import locate

ENGLISH = (
    "2.1 Leave\nEmployees get 15 days of **unpaid** leave — with the manager’s approval.\n"
    "Overtime is paid at 1.5 times the rate, up to $1,000 or 10% of pay, within 3-5 working days."
)
CHINESE = "第十九条　三年以上固定期限和无固定期限的劳动合同，试用期不得超过六个月。\n劳动者提前三十日以书面形式通知。"


def found(quote, text):
    span = locate(quote, text)
    return text[span.start : span.end] if span else None


@pytest.mark.parametrize(
    ("quote", "text", "stored"),
    [
        ("with the manager’s approval.", ENGLISH, "with the manager’s approval."),
        ("employees  get 15 days of\nunpaid leave", ENGLISH, "Employees get 15 days of **unpaid** leave"),
        ('"leave - with the manager\'s approval"', ENGLISH, "leave — with the manager’s approval"),
        ("up to $1000 or 10 % of pay", ENGLISH, "up to $1,000 or 10% of pay"),
        ("within 3–5 working days", ENGLISH, "within 3-5 working days"),
        ("Overtime is paid ... the rate", ENGLISH, "Overtime is paid at 1.5 times the rate"),
        ("劳动合同, 试用期不得超过六个月.", CHINESE, "劳动合同，试用期不得超过六个月"),
        ("“无固定期限……不得超过六个月”", CHINESE, "无固定期限的劳动合同，试用期不得超过六个月"),
        ("每晚不超过600元", "每晚不超过６００ 元。", "每晚不超过６００ 元"),
        ("the final benefit", "The ﬁnal beneﬁt.", "The ﬁnal beneﬁt"),
        ("no pets", "No pets.", "No pets"),
        ("paid leave is granted", "Unpaid leave is granted. Paid leave is granted.", "Paid leave is granted"),
    ],
)
def test_a_retyped_quote_is_stored_as_the_clause_prints_it(quote, text, stored):
    assert found(quote, text) == stored


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("Employees get 25 days of unpaid leave", ENGLISH),
        ("5 days of unpaid leave", ENGLISH),
        ("paid leave with the manager's approval", ENGLISH),
        ("Overtime is paid at 15 times the rate", ENGLISH),
        ("Overtime is paid at 1", ENGLISH),
        ("5 times the rate, up to", ENGLISH),
        ("the rate, up to €1,000", ENGLISH),
        ("up to $1,000 or 10 of pay", ENGLISH),
        ("within 35 working days", ENGLISH),
        ("Overtime is paid ... Employees get", ENGLISH),
        ("get ... 15 ... of ... pay ... days", ENGLISH),
        ("leave", ENGLISH),
        ("...", ENGLISH),
        ("", ""),
        ("试用期不得超过三个月", CHINESE),
        ("得超过六个月", CHINESE),
        ("十日以书面形式通知", CHINESE),
    ],
)
def test_a_quote_that_changes_the_substance_is_not_found(quote, text):
    assert found(quote, text) is None
