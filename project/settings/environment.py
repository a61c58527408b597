"""Reads variables from the environment and from `.env` files."""

import builtins
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from dotenv import load_dotenv
from platformdirs import user_data_path

T = TypeVar("T")

SWITCHES = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


class Environment:
    """A blank variable counts as unset. A wrong one is kept for the system checks, which report all at once."""

    def __init__(self) -> None:
        self.known: set[builtins.str] = set()
        self.wrong: dict[builtins.str, builtins.str] = {}

    def read(self, name: builtins.str, default: T, convert: Callable[[builtins.str], T], expected: builtins.str) -> T:
        self.known.add(name)
        text = os.environ.get(name, "").strip()
        try:
            return convert(text) if text else default
        except (KeyError, ValueError):
            self.wrong[name] = expected
            return default

    def str(self, name: builtins.str, default: builtins.str = "") -> builtins.str:
        return self.read(name, default, str, "text")

    def int(self, name: builtins.str, default: builtins.int, *, least: builtins.int = 0) -> builtins.int:
        return self.read(name, default, lambda text: at_least(least, int(text)), f"a whole number, {least} or more")

    def float(self, name: builtins.str, default: builtins.float, *, least: builtins.float = 0) -> builtins.float:
        return self.read(name, default, lambda text: at_least(least, float(text)), f"a number, {least} or more")

    def bool(self, name: builtins.str, default: builtins.bool) -> builtins.bool:
        return self.read(name, default, lambda text: SWITCHES[text.lower()], "true or false")

    def list(self, name: builtins.str, default: builtins.list[builtins.str]) -> builtins.list[builtins.str]:
        return self.read(name, default, lambda text: text.replace(",", " ").split(), "a comma-separated list")


Number = TypeVar("Number", int, float)


def at_least(least: float, number: Number) -> Number:
    if not least <= number < math.inf:
        raise ValueError(number)
    return number


env = Environment()

# The environment wins over the working folder's file, and that over the one in the home folder.
load_dotenv(Path(".env"), encoding="utf-8-sig")
home = Path(env.str("CREWKEEP_HOME") or user_data_path("crewkeep", appauthor=False)).expanduser().absolute()
load_dotenv(home / ".env", encoding="utf-8-sig")
