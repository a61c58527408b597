"""Reads a query into the forms that ranking needs: its terms, its vector, and the people and the time that it names.

Memories get their terms here too, with irregular verbs joined, because people tell in the past tense what is later
asked in the present. Times are read in English or Chinese: "in May 2023", "5月8日", "last week".
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from memory.errors import InvalidInput, TooLarge
from memory.outages import is_down, mark_down
from memory.search.embedders import EmbedderError, get_embedder
from memory.search.tokens import stem, tokenize
from memory.search.vectors import Vectors
from memory.text import is_chinese, storable

MAX_QUERY_LENGTH = 20_000

# The English forms that a stemmer cannot join, but for those that are as often another word, such as "left" and "rose".
IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
    choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten get:got,gotten
    give:gave,given go:went,gone grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept know:knew,known
    lead:led lend:lent lose:lost make:made man:men meet:met pay:paid ride:rode,ridden run:ran say:said see:saw,seen
    seek:sought sell:sold send:sent shoot:shot sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent
    stand:stood steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    tooth:teeth understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written
"""
BASE_FORMS = {
    stem(form): stem(base)
    for base, forms in (entry.split(":") for entry in IRREGULAR.split())
    for form in forms.split(",")
}
# A capital after a word that has none, which leaves out "Hi Ann" and "thanks, Ann". Or a title in quotation marks.
NAME = re.compile(r'(?<!\S)[a-z]+ (?=[A-Z][a-z])|(?<!\S)["“](?=[A-Z])|《')
MAX_NAMES = 9

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MAX_PERIODS = 20
# "In May" could be any May, so it stands for that of each recent year.
YEARS_BACK = 5

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"((?:19|20)\d\d)"
_SPELLED = re.compile(
    rf"(?:\b(in|of|during|since|last|early|mid|late)[ -])?"
    rf"\b(?:{_DAY},? (?:of )?)?({_MONTH})\b\.?(?: {_DAY}\b)?(?:,? ?{_YEAR}\b)?",
    re.IGNORECASE,
)
_NUMERIC = re.compile(rf"(?<!\d){_YEAR}[-/.](\d{{1,2}})(?:[-/.](\d{{1,2}}))?(?!\d)")
_CHINESE = re.compile(rf"(?:{_YEAR} ?年 ?)?(?<!\d)(\d{{1,2}}) ?月(?: ?(\d{{1,2}}) ?[日号])?")
_ENGLISH_MONTHS = {name[:3]: number for number, name in enumerate(MONTHS, start=1)}
_CHINESE_MONTHS = {name: number for number, name in enumerate([*"一二三四五六七八九十", "十一", "十二"], start=1)}
_ONLY_YEAR = re.compile(rf"(?<![\d.]){_YEAR}(?!\d)")

_ASKS_WHEN = re.compile(
    r"^\W*(?:when|how long|since when|(?:on |in )?wh(?:at|ich) (?:year|month|date|day))\b"
    r"|什么时候|何时|哪一?[天年]|几月|几号|多久",
    re.IGNORECASE,
)
_TELLS_WHEN = re.compile(
    r"\b(?:yesterday|to(?:day|night|morrow)|ago|last|next|recently|since|week(?:end)?|month|year"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day)s?\b"
    r"|[昨今明前后][天晚年]|去年|最近|[上下本这]个?(?:周|星期|月)|周[一二三四五六日末]|\d[年月日号]",
    re.IGNORECASE,
)

# From its first day up to, but not including, its last.
Period = tuple[date, date]


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    terms: list[str]
    vector: Vectors | None
    # The speakers that it names, in the order in which it does.
    speakers: list[str]


def clean_query(text: str) -> str:
    text = storable(text).strip()
    if not text:
        raise InvalidInput("The query is empty. Say what to recall.")
    if len(text) > MAX_QUERY_LENGTH:
        raise TooLarge(f"A query can have at most {MAX_QUERY_LENGTH} characters, and this has {len(text)}.")
    return text


def read_query(text: str, *, speakers: Iterable[str] = ()) -> Query:
    """People do not say their own name, so a question about "Ann's dog" is searched as one about "my dog"."""
    namings = []
    for speaker in speakers:
        if naming := _naming(speaker, text):
            namings.append((naming.start(), speaker, naming.re))
    namings.sort()
    in_first_person = without_names = text
    for _, _, name in namings:
        in_first_person = name.sub(_first_person, in_first_person)
        without_names = name.sub(" ", without_names)
    return Query(text, terms_of(without_names), _embed(in_first_person), [speaker for _, speaker, _ in namings])


def terms_of(text: str) -> list[str]:
    return [BASE_FORMS.get(term, term) for term in tokenize(text)]


def count_names(text: str) -> int:
    """About how many people, places and works the text names."""
    return min(len(NAME.findall(text)), MAX_NAMES)


def asks_when(question: str) -> bool:
    return bool(_ASKS_WHEN.search(question))


def tells_when(text: str) -> bool:
    return bool(_TELLS_WHEN.search(text))


def named_periods(text: str, *, today: date) -> list[Period]:
    text = re.sub("[去今]年(?=.{1,2}月)", lambda year: f"{today.year - (year[0] == '去年')}年", text)
    periods = list(_relative(text.casefold(), today))
    for year, month, day in _dates(text):
        for candidate in [year] if year else range(today.year - YEARS_BACK, today.year + 1):
            try:
                periods.append(_period(candidate, month, day))
            except (ValueError, OverflowError):
                continue  # Numbers that only look like a date, or 29 February.
    return periods[:MAX_PERIODS]


def _naming(speaker: str, text: str) -> re.Match[str] | None:
    first_name = speaker.partition(" ")[0]
    if len(first_name) < 2 or first_name.lower() not in text.lower():
        return None
    # Capitals tell Mark from "mark", unless the asker uses none.
    flags = re.ASCII | (re.IGNORECASE if text.islower() else 0)
    return re.search(rf"(?<!\w)(?:{re.escape(speaker)}|{re.escape(first_name)})(['’]s)?(?!\w)", text, flags)


def _first_person(naming: re.Match[str]) -> str:
    if is_chinese(naming.string):
        return "我"
    return "my" if naming[1] else "I"


def _embed(text: str) -> Vectors | None:
    embedder = get_embedder()
    if embedder is None or is_down(embedder.name):
        return None
    try:
        return embedder.embed_query(text) if embedder.understands(text) else None
    except EmbedderError as error:
        mark_down(embedder.name, f"Recalling by keywords alone. {error}")
        return None


def _dates(text: str) -> list[tuple[int, int, int]]:
    """Year, month and day, with 0 for each that is not given."""
    text = re.sub("(十[一二]?|[一二三四五六七八九])月", lambda match: f"{_CHINESE_MONTHS[match[1]]}月", text)
    found = [*_NUMERIC.findall(text), *_CHINESE.findall(text)]
    for preposition, day_before, name, day_after, year in _SPELLED.findall(text):
        # Alone, "may", "march" and "April" are as often a verb or a person.
        if preposition or day_before or day_after or year:
            month = _ENGLISH_MONTHS[name.casefold()[:3]]
            found.append((year, month, day_before or day_after))
    found = found or [(year, 0, 0) for year in _ONLY_YEAR.findall(text)]
    return [(int(year or 0), int(month), int(day or 0)) for year, month, day in found]


def _period(year: int, month: int = 0, day: int = 0) -> Period:
    if day:
        return date(year, month, day), date(year, month, day) + timedelta(days=1)
    if month:
        return date(year, month, 1), date(year + month // 12, month % 12 + 1, 1)
    return date(year, 1, 1), date(year + 1, 1, 1)


def _relative(text: str, today: date) -> Iterator[Period]:
    if re.search("yesterday|last night|昨[天晚日]", text):
        yield today - timedelta(days=1), today
    if re.search("last week|上个?(?:周|星期)", text):
        monday = today - timedelta(days=today.weekday())
        yield monday - timedelta(days=7), monday
    if re.search("last month|上个?月", text):
        end_of_last = today.replace(day=1) - timedelta(days=1)
        yield _period(end_of_last.year, end_of_last.month)
    if re.search("last year|去年", text):
        yield _period(today.year - 1)
