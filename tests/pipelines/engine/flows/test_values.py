import json
from collections import defaultdict
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from pipelines.engine.flows.changes import changes_between, with_changes
from pipelines.engine.flows.values import dump, load

KEYS = st.sampled_from(["a", "b", "c", "$type"])
PLAIN = st.none() | st.booleans() | st.integers(-3, 3) | st.floats(allow_nan=False) | st.text("ab", max_size=3)
JSON = st.recursive(PLAIN, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)


class Note(BaseModel):
    body: object


@dataclass(frozen=True)
class Tag:
    body: object


def containers(inner):
    lists = st.lists(inner, max_size=3)
    mappings = st.dictionaries(KEYS | st.integers(), inner, max_size=3)
    objects = inner.map(lambda body: Note(body=body)) | inner.map(Tag)
    return lists | lists.map(tuple) | mappings | mappings.map(lambda items: defaultdict(list, items)) | objects


SCALARS = (
    st.dates()
    | st.datetimes().map(lambda time: time.replace(fold=0))
    | st.uuids()
    | st.binary()
    | st.decimals(-9, 9, places=2)
    | st.sets(st.integers(0, 7))
)


@given(st.recursive(PLAIN | SCALARS, containers, max_leaves=8))
def test_a_value_comes_back_from_json_with_its_types(value):
    assert repr(load(json.loads(json.dumps(dump(value, "state"), allow_nan=False)))) == repr(value)


@given(JSON, JSON)
def test_the_changes_between_two_values_lead_from_one_to_the_other(old, new):
    assert with_changes(old, changes_between(old, new)) == new


def test_a_growing_list_costs_only_its_new_items():
    assert list(changes_between({"log": ["a"] * 99}, {"log": ["a"] * 100})) == [["extend", ["log"], ["a"]]]
