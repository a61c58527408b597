"""What a person states in a message, in their own words.

A message is cut into statements: spans that stay true when they are read alone. These rules only find the spans and
say what kind each is. None decides whether two wordings mean the same, beyond "I" and "the user".
"""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from django.conf import settings

from memory.chats.summaries import sentences
from memory.search.tokens import is_word_pair, normalize, tokenize
from memory.search.wording import words


def _rule(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


ME = _rule(r"\b(?:i|me|my|we|our|user)\b|我|用户")
OPENER = _rule(r"^(?:(?:please|remember(?: that)?|hi|hello|and|but|so)\b|请|记住|你好|[\s,:，：])+")
JOINT = _rule(r"[,;，；]\s*(?:(?:and|but|so)\b|但是?|而且)?\s*|\s(?:and|but|so)\s")
QUESTION = _rule(
    r"[?？]$|^(?:who|what|when|where|which|why|how|can|could|should|would|am|do|does|did|is|are)\b(?!['’]|.*[.!]$)"
    r"|哪|什么|怎么|多少|是不是|是否|[吗呢]\W*$"
)
# "How much leave do I get as a part-timer?" says what the asker is.
ROLE = _rule(r"(?:^|\bdo i (?:get|have) )as (an? [^,?]+)")
SUPPOSITION = _rule(r"^(?:(?:what )?if|suppose|supposing|imagine|assuming)\b|如果|假如|假设|(?<![主只需重])要是|万一")
# What follows one of these is not so, or no longer.
DENIAL = _rule(
    r"\b(?:no longer|not|never|\w+n['’]t|stopped|quit|g[ai]ven? up|sold|left(?= ))\b|不再|不(?![错过仅但])|没有?|戒|卖"
)
CIRCUMSTANCE = _rule(r"\b(?:because|since|after|when|last|this|today|yesterday|\w+ \w+ ago)\b")
PAST = _rule(r"(?<!am )(?<!'m )\bused to\b|\b(?:formerly|previously)\b|以前|曾经")
CHANGE = _rule(
    r"\b(?:now|these days|my new|again|instead|actually|moved|transferred|changed|switched|bec[ao]me|promoted|joined"
    r"|took over)\b|现在|后来|搬|[调换改][到成为去了]"
)
RELATIVE = _rule(
    r"^(?:my|our|the user['’]s) (?:\w+ )?((?:sister|brother|mother|mum|mom|father|dad|parent|wife|husband|partner|son"
    r"|daughter|child|friend|colleague))|^(?:我|用户)的?([妈爸姐妹哥弟]+|[父母]亲|儿子|女儿|孩子|老[公婆]|妻子|丈夫|朋友|同事)"
    r"(?![和跟]我)"
)
REFERS_BACK = _rule(r"^(?:he|she|they|his|her|their|it)\b|^[他她它]")
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*\b")
NAME_FIRST = re.compile(
    r"(?!Just|\w+ly )(?:(?:My|Our) [a-z]+ )?((?:[A-Z]\w+ )+)"
    r"(?=(?:now |also )?(?:is|has|[a-z]+(?:s|ed)|no longer|took)\b)"
)
FILLER = _rule(r"\b(?:user|any ?more|i['’](?:m|ve|d|ll))\b|用户|[我的是了在有很也把]")
# A sentence does not end after a title, as in "Dr. Patel".
TITLE = re.compile(r"\b(?:[A-Z][a-z]?|Mrs|Prof)\.$")
# How a verb changes between "I" and "the user".
AGREEMENT = {"i": "me", "my": "me", "user": "me", "am": "be", "is": "be", "has": "have", "does": "do"}
CONTRACTIONS = {"'m": " am", "'ve": " have", "n't": " not", "用户": "我"}


@dataclass(frozen=True)
class Statement:
    text: str
    # Who a model says that it is about. It counts where the rules see nobody.
    subject: str = ""
    # The user's words, if the text adds the "I" that they left out.
    span: str = ""

    @cached_property
    def ordered_terms(self) -> list[str]:
        """What it is about, without its yes or no and its time."""
        return _terms_in_order(CHANGE.sub(" ", PAST.sub(" ", DENIAL.sub(" ", normalize(self.text)))))

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(self.ordered_terms)

    @cached_property
    def about(self) -> str:
        """Who it is about, if that is plainly somebody else."""
        if relative := RELATIVE.match(self.text):
            return relative[1] or relative[2]
        name = NAME_FIRST.match(self.text)
        if name is None or REFERS_BACK.match(self.text) or ME.search(self.text, name.start(1)):
            return self.subject
        return name[1].strip()

    @property
    def names(self) -> list[str]:
        """The words with a capital inside it, other than days and months."""
        dates = {*calendar.month_name, *calendar.day_name}
        return [name for name in NAME.findall(self.text) if name.removesuffix("s") not in dates]

    @property
    def is_personal(self) -> bool:
        return bool(ME.search(self.text))

    @property
    def is_past(self) -> bool:
        return bool(PAST.search(normalize(self.text))) and not self.is_change

    @property
    def is_change(self) -> bool:
        return bool(CHANGE.search(normalize(self.text)))

    @property
    def denied(self) -> frozenset[str]:
        """The terms of what it says is not so, or has ended."""
        text = normalize(self.text)
        denial = DENIAL.search(text) or PAST.search(text)
        if denial is None:
            return frozenset()
        clause = CIRCUMSTANCE.split(JOINT.split(text[denial.end() :], maxsplit=1)[0])[0]
        # As in "I have not stopped".
        if DENIAL.search(clause):
            return frozenset()
        return Statement(clause).terms or self.terms

    @property
    def is_correction(self) -> bool:
        return self.is_change or bool(self.denied)

    def clauses(self) -> list["Statement"]:
        return [Statement(clause) for clause in JOINT.split(self.text)]

    def parts(self) -> Iterator["Statement"]:
        """What it may hold if it joins several things that "I" do or am. A part counts only if a model finds it too.

        "I live in Leeds and drink coffee" has two. "I want to move and work abroad" has none.
        """
        first, *others = re.split(r" and |[，；]", self.text)
        subject = re.match(r"I(?:'m| am)? |我(?!的)", first)
        is_bound = re.search(r"\b(?:to|will|would|can|may|that|who)\b", first) or SUPPOSITION.search(self.text)
        if subject is None or not others or is_bound or self.about or Statement(first).denied:
            return
        yield Statement(first)
        # The verb of "I know Tom lives here and works at Acme" is not mine.
        for other in others:
            if not re.match(r"[a-z]+s\b", other):
                yield from (Statement(start + other, span=other) for start in {subject[0], subject[0][:2]})


def statements_in(message: str) -> list[Statement]:
    """Questions and suppositions state nothing."""
    found: list[str] = []
    previous = ""
    for sentence in _sentences(message):
        for part in _parts(OPENER.sub("", sentence)):
            if SUPPOSITION.search(normalize(part)):
                break  # The rest of the sentence hangs on it.
            if QUESTION.search(normalize(part)):
                found += [f"I am {role}" for role in ROLE.findall(part)]
            elif previous and REFERS_BACK.match(part):
                found.append(f"{previous} {part}")
            elif words(part):
                found.append(part)
                previous = part
    return list(map(Statement, found))


def is_same(first: str, second: str) -> bool:
    return _form(first) == _form(second)


def follows(part: str, whole: str) -> bool:
    """Whether the terms of one text stand in the other, in their order."""
    remaining = iter(_terms_in_order(whole))
    return all(term in remaining for term in _terms_in_order(part))


def terms_of(text: str) -> frozenset[str]:
    return frozenset(_terms_in_order(text))


def _terms_in_order(text: str) -> list[str]:
    """Stemmed words, and single Chinese characters."""
    return [
        term for word in words(FILLER.sub(" ", normalize(text))) for term in tokenize(word) if not is_word_pair(term)
    ]


def _sentences(message: str) -> Iterator[str]:
    """A quotation stays in one piece, since its "I" is somebody else. What is too long for a fact is passed over."""
    limit = settings.CREWKEEP_MAX_FACT_CHARS
    whole = ""
    for sentence in sentences(message):
        whole = f"{whole} {sentence}".lstrip()
        is_open = TITLE.search(whole) or sum(map(whole.count, '"“”「」')) % 2
        if len(whole) > limit or not is_open:
            yield whole if len(whole) <= limit else ""
            whole = ""
    yield whole


def _parts(sentence: str) -> Iterator[str]:
    """A sentence is cut before a question or another "I", and only after a clause whose one subject is "I".

    So "On Fridays, I work from home" and "My sister says I snore and I talk" stay whole.
    """
    start = 0
    for joint in JOINT.finditer(sentence):
        before, after = sentence[start : joint.start()], sentence[joint.end() :]
        stands_alone = ME.match(before) and not re.search(r"\bI\b|我", before[1:])
        next_clause = JOINT.split(after, maxsplit=1)[0]
        is_asked = QUESTION.search(normalize(next_clause)) and (stands_alone or ME.search(before))
        if (stands_alone and ME.match(after)) or (is_asked and len(words(next_clause)) > 2):
            yield before
            start = joint.end()
    yield sentence[start:]


def _form(text: str) -> tuple[str, ...]:
    """The words in their order, blind only to articles and to the person of the subject."""
    names = set(words(" ".join(NAME.findall(text))))
    text = normalize(text.replace("’", "'"))
    for short, long in CONTRACTIONS.items():
        text = text.replace(short, long)
    kept = [AGREEMENT.get(word, word) for word in words(text) if word not in ("a", "an", "the", "的")]
    # A fact may leave its subject out, as in "Allergic to nuts".
    for implied in ("me", "我", "be"):
        kept = kept[1:] if kept[:1] == [implied] else kept
    return tuple(word if word in names else re.sub(r"(?<=[a-z]{2})(?:ies|es|[sey])$", "", word) for word in kept)
