"""Recognises credentials and card numbers, which must never be remembered and replayed into prompts."""

import re
import unicodedata

from memory.errors import InvalidInput

_NAMES = (
    r"pass(?:word|code|phrase|wd)|pwd|(?<![a-z])pin(?:[ _-]?(?:code|number))?|cv[vc]"
    r"|(?:api|access|secret|private|ssh|licen[cs]e)[ _-]?key|(?:api|access|auth|bearer|refresh)[ _-]?token"
    r"|client[ _-]?secret|(?:verification|security|recovery)[ _-]code|密码|口令|密钥|秘钥|令牌|验证码"
)
# "My password for the wiki is hunter2", "api_key=abc123", "密码改成了 hunter2".
_ASSIGNMENT = re.compile(
    rf"(?:{_NAMES})(?![a-z])[\"']?"
    r"(?:(?:\s(?:for|to|of|on|at)(?:\s[\w.@'-]{1,40}){1,4}?)?\s(?P<verb>is|was|to)\s(?:now\s)?|\s?(?:[:=是为]|[改设换][成为]了?))"
    r"[\s:]{0,3}(?P<value>[!-~]+)",
    re.IGNORECASE,
)
# Words that describe a secret without giving it away: "my password is expired", "my password is in the safe".
_DESCRIPTION = re.compile(
    r"[a-z]+(?:ed|ing|ble|ive|ory|al)|weak|strong|long|short|secret|private|secure|safe|wrong|incorrect|invalid|valid"
    r"|lost|forgotten|stolen|reset|unknown|unique|old|new|due|empty|blank|simple|complex|none|kept|set|sent|held|known|given|shown|hidden"
    r"|written|an?|the|my|our|your|their|his|her|its|in|on|at|to|for|from|with|by|under|about|as|not|no|never|always"
    r"|only|too|very|still|also|often|what|where|that|same|hard|easy|case-sensitive|[a-z]+ly",
    re.IGNORECASE,
)
_SHAPES = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY"),
    "an API key": re.compile(
        r"(?<![A-Za-z0-9])(?:sk-(?=[\w-]{0,60}\d)[\w-]{16,}|[sr]k_(?:live|test)_\w{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|LTAI\w{12,}|AKID\w{13,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}"
        r"|AIza[\w-]{35}|hf_\w{30,})",
        re.ASCII,
    ),
    "an access token": re.compile(r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.|Bearer [\w.~+/-]{20,}", re.ASCII),
    "an address with a password": re.compile(r"://[^\s:/@]{0,100}:[^\s/@]{1,200}@"),
}
# The length and first digits of the card networks, which keeps most order and identity numbers out.
_CARD = re.compile(
    r"(?<![\w-])(?:(?:[45]\d|62|2[2-7])(?:[ -]?\d){14}|3[47](?:[ -]?\d){13}|62(?:[ -]?\d){17})(?![\w-])", re.ASCII
)


def refuse_secret(*texts: str) -> None:
    for text in texts:
        if secret := find_secret(text):
            raise InvalidInput(f"This looks like {secret}, and secrets are not remembered. Leave the secret out.")


def find_secret(text: str) -> str | None:
    """What kind of secret the text gives away, if any, as words for a message."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    for kind, shape in _SHAPES.items():
        if shape.search(text):
            return kind
    if any(_gives_value(match) for match in _ASSIGNMENT.finditer(text)):
        return "a password or key"
    if any(_passes_luhn(number) for number in _CARD.findall(text)):
        return "a card number"
    return None


def _gives_value(match: re.Match[str]) -> bool:
    value = match["value"].rstrip(".,;!?")
    if not re.fullmatch(r"[a-z]+(?:[-'][a-z]+)*", value, re.IGNORECASE):
        return len(value) >= 3
    # After "to", a plain word is more likely a verb: "I use a password to log in".
    return match["verb"] != "to" and not _DESCRIPTION.fullmatch(value)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
