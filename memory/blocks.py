"""Core blocks: short notes that are in every prompt of their user. Each change is a new version."""

import re

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, QuerySet

from memory import provenance
from memory.errors import Conflict, InvalidInput, TooLarge
from memory.models import Block
from memory.models.facts import get_memory, writing
from memory.secrets import refuse_secret
from memory.text import fold, storable

PROFILE = "profile"
TASK = "task"
MAX_BLOCKS = 8
LABEL = re.compile(r"[\w-]{1,40}")


def read_blocks(*, user: User) -> list[Block]:
    """The current version of each block that is not empty."""
    return _seen(*_in_use(user))


def block_history(*, user: User, label: str) -> list[Block]:
    return _seen(*Block.objects.filter(user=user, label=clean_label(label)).order_by("version"))


def append_block(*, user: User, label: str, text: str, author: str = "") -> Block:
    """Add a line, unless the block has it already."""
    label, line = clean_label(label), _clean_text(text)
    if not line:
        raise InvalidInput("There is nothing to append: the text is empty.")
    with writing(get_memory(user=user)):
        current = _current(user, label)
        is_known = f"\n{line}\n" in f"\n{current.text}\n"
        block = current if is_known else _write(current, f"{current.text}\n{line}".strip(), author)
    return _seen(block)[0]


def replace_block(*, user: User, label: str, text: str, author: str = "", version: int | None = None) -> Block:
    """Set the whole text; an empty one takes the block out of prompts. `version` is the one that the caller read."""
    label, text = clean_label(label), _clean_text(text)
    with writing(get_memory(user=user)):
        current = _current(user, label)
        if version is not None and version != current.version:
            raise Conflict(f"The block {label!r} has changed to version {current.version}. Read it again first.")
        return current if text == current.text else _write(current, text, author)


def clean_label(label: str) -> str:
    label = fold(label).replace(" ", "_")
    if not LABEL.fullmatch(label):
        raise InvalidInput(f"A block's label is up to 40 letters, digits, - or _, such as {PROFILE!r} or {TASK!r}.")
    return label


def _clean_text(text: str) -> str:
    return storable(text).replace("\r\n", "\n").strip()


def _seen(*blocks: Block) -> list[Block]:
    provenance.seen(provenance.block(block.label, block.version) for block in blocks)
    return list(blocks)


def _in_use(user: User) -> QuerySet[Block]:
    newer = Block.objects.filter(user=user, label=OuterRef("label"), version__gt=OuterRef("version"))
    return Block.objects.filter(~Exists(newer), user=user).exclude(text="").order_by("label")


def _current(user: User, label: str) -> Block:
    latest = Block.objects.filter(user=user, label=label).order_by("version").last()
    return latest or Block(user=user, label=label, version=0)


def _write(current: Block, text: str, author: str) -> Block:
    if len(text) > settings.CREWKEEP_MAX_BLOCK_CHARS:
        raise TooLarge(
            f"The block {current.label!r} can have at most {settings.CREWKEEP_MAX_BLOCK_CHARS} characters, "
            f"and this would make {len(text)}. Replace it with a shorter text."
        )
    refuse_secret(text)
    if not current.text and _in_use(current.user).count() >= MAX_BLOCKS:
        raise TooLarge(f"A user can have at most {MAX_BLOCKS} blocks. Empty one of them first.")
    return Block.objects.create(
        user=current.user,
        label=current.label,
        version=current.version + 1,
        text=text,
        author=storable(author)[:200],
        run_id=provenance.author(),
    )
