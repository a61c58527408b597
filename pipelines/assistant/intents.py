"""What a message asks for, read from its words. The cues are English and Chinese, and no model is asked."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

from memory.recall.queries import MONTHS, named_periods
from memory.text import is_chinese

_I = re.IGNORECASE
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS)
_YEAR = r"(?:19|20)\d\d"

ASKS = re.compile(
    r"[?？]|^\W*(?:what|how|when|where|who|which|why|can|could|may|do|does|did|is|are|was|were|am|will|would|should"
    r"|tell|explain)\b"
    r"|吗|呢|几|多少|多久|什么|怎|如何|哪|谁|是否|能否",
    _I,
)
FIRST_PERSON = re.compile(
    r"^\W*(?:(?:hi|hello|hey|fyi|btw|by the way|also)\W+)?(?:i|my|we|our|call me)\b|^\W*(?:你好\W*)?(?:我|本人)", _I
)
WANTS = re.compile(
    r"\b(?:need|want|wonder\w*|like) (?:to )?(?:know|if|whether|the|info)|\btell me\b|想(?:知道|了解|问)|请问", _I
)
GREETING = re.compile(r"\W*(?:hi|hello|hey|thanks|thank you|ok(?:ay)?|bye|你好|您好|谢谢|好的)\W*", _I)

# The tools that each kind of request needs.
TOOL_CUES = {
    ("set_reminder",): re.compile(
        r"\b(?:remind|ping|nudge|alert) me\b(?!,? (?:how|what|who|which|whether|of the)\b)"
        r"|\b(?:set|add|create)\b.{0,12}\breminder|提醒我|设.{0,4}提醒",
        _I,
    ),
    ("list_files", "read_file"): re.compile(
        r"\b(?:my|last|latest|previous|stored|saved) (?:files?|reports?)\b"
        r"|\b(?:read|open) \S+\.(?:md|docx|csv|json|txt)\b"
        r"|(?:我的|上次的?|那份)(?:文件|报告)",
        _I,
    ),
    ("recall", "search_conversations"): re.compile(
        r"\b(?:do you (?:remember|recall)|about me|did (?:i|we|you) (?:say|tell|ask|mention|discuss|talk)|i told you)\b"
        r"|还记得|我(?:之前|以前|上次)?(?:说|问|提)过",
        _I,
    ),
    ("remember", "append_core_note", "replace_core_note", "note_for_conversation"): re.compile(
        r"(?:^|[.,!] |please )(?:remember|note|keep in mind)\b|\b(?:my|core) (?:notes?|profile)\b|记住|记一下|记下", _I
    ),
}

DATE = re.compile(
    rf"(?:\b(?P<cue>in|during|on|as of|as at|for|before|since|the) (?:the year |early |late |mid-?)?"
    rf"(?:(?:\d\d?(?:st|nd|rd|th)? (?:of )?)?(?:{_MONTH})\.?"
    rf" (?:\d\d?(?:st|nd|rd|th)?,? )?)?{_YEAR}(?:[-/]\d\d?){{0,2}}\b"
    rf"(?! ?(?:dollars|pounds|euros|miles|km|hours|words|act))"
    rf"|\blast (?:year|month)(?:['’]s)?|(?:{_YEAR} ?年|去年|前年)(?:"
    rf" ?\w{{1,2}}月(?: ?\d\d?[日号])?)?(?P<earlier>[以之]?前)?)",
    _I,
)
PART_END = re.compile(
    r"[.;!?](?:\s|$)|,(?! ?\d{4})|[，。；！？]|\b(?=if |when (?:i|we|my) |because |who |that i |but )", _I
)
NOW = re.compile(r"\b(?:now|today|currently|nowadays|this year|still)\b|现在|目前|如今|今年|现行", _I)
THEN = re.compile(r"\b(?:back then|that year|at (?:the|that) time)\b|\bdid\b.*\bthen\b|当时|那一?年|那时", _I)
PAST = re.compile(r"\b(?:did|was|were|used to|applied|as of|as at)\b|去年|前年|当时|\d年", _I)
# The date of something that happened to the asker, or to which something is carried, is not the date of the rule.
EVENT = re.compile(
    r"\b(?:join|start|hire|born|bought|buy|took|taken|earn|accru|unused|left|carry|died|marri|sign|began|mov)\w*\b"
    r"|入职|加入|出生|参加工作|签|没休|未休|剩",
    _I,
)
EARLIER_RULE = re.compile(
    r"\b(?:previous|old|earlier|former) (?:version|policy|rules?|handbook)\b|\bused to be\b"
    r"|\b(?:was|did)\b.*\b(?:before|previously)\W*$"
    r"|旧版|上一?个?版|(?:以前|原来)(?:的|是|有)",
    _I,
)
CHANGES = re.compile(
    r"\bwhat(?:['’]s| has| have| was)? (?:been )?(?:changed|new in|different in)\b|\bwhat (?:are|were) the"
    r" (?:\w+ )?changes\b"
    r"|\b(?:how )?(?:has|have|did) (?!i\b|my\b)(?:[\w-]+ ){1,6}changed?\b"
    r"|\b(?:differences? between|compar\w+)\b.*\bversions?\b"
    r"|(?:什么|哪些|何)(?:变化|改动|修改|变动)|改了(?:什么|哪些)|(?:版本|新旧).{0,6}(?:对比|比较|区别|不同)"
    r"|(?:对比|比较).{0,12}版",
    _I,
)
_ORDERS = "please|can you|could you|i need|i want|write|make|create|prepare|draft|give|produce|me|an?|full|short"
_WRITE = rf"^\W*(?:(?:{_ORDERS}) )*"
TOPIC_REPORT = re.compile(
    rf"{_WRITE}report (?:on|of|about|covering) (?P<topic>.+)"
    r"|^\W*(?:请|帮我|给我|写|生成|出|整理|一[份个])*(?:关于)?(?P<chinese>.+?)的?(?:专题|汇总)?报告\W*$",
    _I | re.DOTALL,
)
EVERY_RULE = re.compile(r"\ball (?:\w+ ){1,4}(?:rules|policies)\b|(?:所有|全部).{0,8}(?:规定|制度)", _I)
TRAINING_PLAN = re.compile(
    rf"{_WRITE}(?:training|onboarding|induction) (?:plan|programme|program|course)"
    r"(?P<topic>(?: for| on| about| covering|:).*|\W*$)"
    r"|^\W*(?:请|帮我|[为给]|写|生成|制定|一[份个])*(?P<chinese>.*?)(?:制定|写|生成|做|一[份个]|的)*"
    r"培训(?:计划|方案)\W*$",
    _I | re.DOTALL,
)


class Deliverable(StrEnum):
    TOPIC = "topic"
    COMPARISON = "comparison"
    TRAINING = "training"


@dataclass(frozen=True)
class AskedTime:
    """The time whose rules a question is about."""

    start: date
    # The day whose version answers it: the last one of the period.
    day: date
    # The question without its date, which no clause would match.
    rest: str
    is_past_tense: bool


@dataclass(frozen=True)
class Moment:
    """The day whose versions answer a question, and what to search them for."""

    # None means today.
    day: date | None
    query: str
    # The start of the period that was asked about, in which an earlier version may have applied too.
    start: date | None = None


def is_statement(message: str) -> bool:
    """True of "I work part-time" and "Thanks", which want no more than to be heard."""
    if GREETING.fullmatch(message):
        return True
    asks = any(ASKS.search(part) for part in re.split(r"[.,!] ", message))
    return FIRST_PERSON.match(message) is not None and not asks and not WANTS.search(message)


def tools_for(message: str) -> list[str]:
    return [name for names, cue in TOOL_CUES.items() if cue.search(message) for name in names]


def asks_what_changed(question: str) -> bool:
    return CHANGES.search(question) is not None


def asks_only_what_changed(question: str) -> bool:
    """False of "Has the firm changed my hours lawfully?", which a clause of today may answer."""
    return re.match(r"\W*(?:what|how|compar)", question, _I) is not None or is_chinese(question)


def asks_for_earlier_rule(question: str) -> bool:
    return EARLIER_RULE.search(question) is not None and not NOW.search(question)


def deliverable_for(request: str, *, wants_file: bool) -> Deliverable | None:
    """With no file asked for, only a request that opens by naming one gets one."""
    if tools_for(request):
        return None
    report = TOPIC_REPORT.match(request)
    if asks_what_changed(request):
        return Deliverable.COMPARISON if wants_file or report else None
    match = TRAINING_PLAN.match(request) or report
    if match is None and wants_file and EVERY_RULE.search(request):
        return Deliverable.TOPIC
    # 谁制定培训计划 and 手机丢了向谁报告 are questions.
    if match is None or (match["chinese"] is not None and (ASKS.search(request) or not _orders(request, wants_file))):
        return None
    return Deliverable.TRAINING if match.re is TRAINING_PLAN else Deliverable.TOPIC


def topic_of(request: str) -> str:
    match = TRAINING_PLAN.match(request) or TOPIC_REPORT.match(request)
    return ((match["topic"] or match["chinese"] or "") if match else request).strip(" .?!。？！")


def time_named(text: str, *, today: date) -> AskedTime | None:
    """The first date in the text, whatever it is the date of."""
    match = DATE.search(text)
    return _asked_time(match, text, today) if match else None


def time_asked_about(question: str, *, today: date) -> AskedTime | None:
    """Only a date in the part that asks counts. "I joined in 2021, what do I get now?" is about today."""
    if NOW.search(question):
        return None
    cuts = [match.end() for match in PART_END.finditer(question)]
    for match in DATE.finditer(question):
        start = max((cut for cut in cuts if cut <= match.start()), default=0)
        end = min((cut for cut in cuts if cut >= match.end()), default=len(question))
        part = question[start:end]
        stands_alone = re.fullmatch(
            r"\W*(?:(?:and|but|back|what about|how about|那|在)\W*)*的?呢?\W*", part.replace(match[0], ""), _I
        )
        is_aside = re.match(r"\W*(?:if|when (?:i|we|my)|because|who|that i)\b", part, _I) or EVENT.search(part)
        asks = ASKS.search(part.strip()) and (
            not is_aside or re.search(r"\b(?:did|could|was the|were the)\b", part, _I)
        )
        if (match["cue"] or "").lower() != "since" and (stands_alone or asks or THEN.search(question)):
            return _asked_time(match, question, today)
    return None


def _asked_time(match: re.Match[str], text: str, today: date) -> AskedTime | None:
    periods = named_periods(match[0].replace("前年", f"{today.year - 2}年"), today=today)
    if not periods:
        return None
    start, end = min(periods, key=lambda period: period[1] - period[0])
    day = (start if match["earlier"] or (match["cue"] or "").lower() == "before" else end) - timedelta(days=1)
    rest = f"{text[: match.start()].rstrip()} {text[match.end() :].lstrip()}".strip()
    return AskedTime(min(start, day), min(day, today) if start <= today else day, rest, bool(PAST.search(text)))


def _orders(request: str, wants_file: bool) -> bool:
    return wants_file or re.search("写|生成|制定|整理|一份|^关于", request) is not None
