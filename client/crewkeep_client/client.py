import copy
import math
import os
import string
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote
from uuid import UUID, uuid4

import httpx

from crewkeep_client import models
from crewkeep_client.errors import CrewkeepError, Failed, Unfinished
from crewkeep_client.streams import Stream
from crewkeep_client.transport import Transport, given

M = TypeVar("M", bound=models.Model)
W = TypeVar("W", models.Answer, models.Run, models.Upload)
Id = UUID | str

DEFAULT_URL = "http://127.0.0.1:8000"
PAGE = 200
# Under the minute after which many proxies give a request up.
HOLD_SECONDS = 30


class Crewkeep:
    """One user's view of a Crewkeep server. It may be shared between threads.

    `url` and `token` default to CREWKEEP_URL and CREWKEEP_TOKEN. A service token acts for the `user` that it names.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        user: str | None = None,
        timeout: float = 60,
        retries: int = 5,
        http: httpx.Client | None = None,
    ) -> None:
        url = (url or os.environ.get("CREWKEEP_URL") or DEFAULT_URL).strip().rstrip("/").removesuffix("/api/v1")
        token = (token or os.environ.get("CREWKEEP_TOKEN", "")).strip()
        if not url.startswith(("http://", "https://")):
            raise CrewkeepError("Give the server's address as a URL like https://HOST.")
        if not (token and token.isascii() and token.isprintable()):
            raise CrewkeepError("Give a token from `crewkeep token --user NAME`, or set CREWKEEP_TOKEN.")
        self._transport = Transport(http or httpx.Client(), url, token, user, timeout, retries)

    def for_user(self, user: str) -> "Crewkeep":
        """With a service token, the same connections for another user."""
        if not user:
            raise CrewkeepError("Name the user. Without a name, the service's own data would be reached.")
        other = copy.copy(self)
        other._transport = replace(self._transport, user=user)
        return other

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> "Crewkeep":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __deepcopy__(self, memo: Any) -> "Crewkeep":
        # CrewAI copies a crew with all that it holds, and connections cannot be copied.
        return self

    # Questions and documents

    def ask(self, question: str, *, timeout: float | None = None, **options: Any) -> models.Answer:
        """Wait for the policy assistant's answer. The options are those of `start_question`."""
        return self.wait(self.start_question(question, **options), timeout=timeout)

    def start_question(
        self,
        question: str,
        *,
        session: str | None = None,
        as_of: date | str | None = None,
        report: Literal["md", "docx"] | None = None,
        report_kind: Literal["topic", "comparison", "training"] | None = None,
        key: str | None = None,
    ) -> models.Answer:
        body = {"question": question, "session": session, "as_of": as_of, "report": report, "report_kind": report_kind}
        return self._start(models.Answer, "/ask", body, key)

    def get_answer(self, run: Id) -> models.Answer:
        return self._one(models.Answer, "GET", f"/answers/{segment(run)}")

    def search(self, query: str, *, limit: int = 10, as_of: date | str | None = None) -> list[models.Hit]:
        return self._found(models.Hit, "/search", {"query": query, "limit": limit, "as_of": as_of})

    def documents(self, *, collection: str | None = None) -> Iterator[models.Document]:
        return self._all(models.Document, "/documents", collection=collection)

    def upload(
        self,
        file: str | os.PathLike[str],
        content: bytes | None = None,
        *,
        name: str | None = None,
        collection: str | None = None,
        effective: date | str | None = None,
        timeout: float | None = None,
    ) -> models.Upload:
        """Load a file, or `content` under that file name, and wait until it can be searched."""
        path = Path(file)
        files = {"file": (path.name, path.read_bytes() if content is None else content)}
        place = given({"name": name, "collection": collection, "effective": effective})
        # The same content sent again is found unchanged.
        upload = self._one(models.Upload, "POST", "/documents", files=files, data=place, repeatable=True)
        return self.wait(upload, timeout=timeout)

    # Runs

    def crews(self) -> Iterator[models.Crew]:
        return self._all(models.Crew, "/crews")

    def run(
        self, crew: str, inputs: Mapping[str, Any] | None = None, *, timeout: float | None = None, **options: Any
    ) -> models.Run:
        """Wait until the run succeeds or needs a person's decision. The options are those of `start_run`."""
        return self.wait(self.start_run(crew, inputs, **options), timeout=timeout)

    def start_run(
        self,
        crew: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        session: str | None = None,
        follow_ups: Sequence[str] | None = None,
        max_tokens: int | None = None,
        deadline_seconds: float | None = None,
        key: str | None = None,
    ) -> models.Run:
        body = {"crew": crew, "inputs": dict(inputs or {}), "session": session, "follow_ups": follow_ups}
        limits = {"max_tokens": max_tokens, "deadline_seconds": deadline_seconds}
        return self._start(models.Run, "/runs", body | limits, key)

    def get_run(self, run: Id) -> models.Run:
        return self._one(models.Run, "GET", f"/runs/{segment(run)}")

    def runs(self, *, status: models.Status | None = None, crew: str | None = None) -> Iterator[models.ListedRun]:
        """Newest first."""
        return self._all(models.ListedRun, "/runs", status=status, crew=crew)

    def tasks(self, run: Id) -> Iterator[models.Task]:
        return self._all(models.Task, f"/runs/{segment(run)}/tasks")

    def stream(self, run: Id, *, after: str | None = None) -> Stream:
        """The events of a run or a question, from its start or after an earlier stream's `last_event_id`."""
        return Stream(self._transport, segment(run), after)

    def wait(self, work: W, *, timeout: float | None = None) -> W:
        """Until it succeeds or needs a person's decision. Otherwise `Failed` or `Unfinished` is raised."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        if isinstance(work, models.Upload):
            path = f"/uploads/{work.id}"
        else:
            path = f"/answers/{work.run}" if isinstance(work, models.Answer) else f"/runs/{work.run}"
        while work.is_active:
            seconds = min(deadline - time.monotonic(), HOLD_SECONDS)
            if seconds <= 0:
                raise Unfinished(f"It is still {work.status} after {timeout:g} s.", work)
            work = self._one(type(work), "GET", path, query={"wait": seconds})
        if work.status in ("failed", "cancelled") or (isinstance(work, models.Upload) and work.error):
            raise Failed(work.error or "It was cancelled.", work)
        return work

    def cancel(self, run: Id) -> models.Run:
        return self._one(models.Run, "POST", f"/runs/{segment(run)}/cancel", repeatable=True)

    def retry(self, run: Id, *, max_tokens: int | None = None, deadline_seconds: float | None = None) -> models.Run:
        limits = given({"max_tokens": max_tokens, "deadline_seconds": deadline_seconds})
        return self._one(models.Run, "POST", f"/runs/{segment(run)}/retry", body=limits)

    def approvals(self) -> Iterator[models.PendingApproval]:
        return self._all(models.PendingApproval, "/approvals")

    def approve(self, run: Id, approval: int, comment: str = "") -> models.Run:
        """`approval` is the id of the draft that was read, so that no later one is decided unseen."""
        body = {"approval_id": approval, "comment": comment}
        return self._one(models.Run, "POST", f"/runs/{segment(run)}/approve", body=body, repeatable=True)

    def reject(self, run: Id, approval: int, comment: str) -> models.Run:
        body = {"approval_id": approval, "comment": comment}
        return self._one(models.Run, "POST", f"/runs/{segment(run)}/reject", body=body, repeatable=True)

    def download(self, key: str) -> bytes:
        """A run's file or an answer's report."""
        return self._transport.send("GET", f"/artifacts/{segment(key)}").content

    # Memory

    def remember(
        self,
        text: str,
        *,
        key: str | None = None,
        scope: str | None = None,
        type: models.FactType | None = None,
        categories: Sequence[str] | None = None,
        entities: Sequence[str] | None = None,
        relation: tuple[str, str, str] | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
        at: datetime | str | None = None,
        expires_at: datetime | str | None = None,
    ) -> models.Fact:
        """Keep a fact. It replaces the one with the same `key`. A `relation` is a subject, predicate and object."""
        body = {
            "text": text,
            "key": key,
            "scope": scope,
            "type": type,
            "categories": categories,
            "entities": entities,
            "relation": relation and dict(zip(("subject", "predicate", "object"), relation, strict=True)),
            "importance": importance,
            "pinned": pinned,
            "at": at,
            "expires_at": expires_at,
        }
        # A fact that is known already keeps its id.
        return self._one(models.Fact, "POST", "/memories", body=given(body), repeatable=True)

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        kinds: Sequence[models.Kind] | None = None,
        scope: str | None = None,
        type: models.FactType | None = None,
        category: str | None = None,
        entity: str | None = None,
        as_of: datetime | str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> list[models.Recollection]:
        filters = {"kinds": kinds, "scope": scope, "type": type, "category": category, "entity": entity}
        times = {"as_of": as_of, "since": since, "until": until}
        return self._found(models.Recollection, "/memories/recall", {"query": query, "limit": limit} | filters | times)

    def memories(self, *, state: Literal["active", "any"] = "active") -> Iterator[models.Fact]:
        """Newest first."""
        return self._all(models.Fact, "/memories", state=state)

    def update_memory(self, id: Id, **changes: Any) -> models.Fact:
        """Any change but of `pinned` makes a new version, which has a new id."""
        return self._one(models.Fact, "PATCH", f"/memories/{segment(id)}", body=changes)

    def forget(self, id: Id, *, dry_run: bool = False, keep_messages: bool = False) -> models.Forgotten:
        """Delete for good the fact, message or summary that has this id, with what was made from it."""
        query = {"dry_run": dry_run, "keep_messages": keep_messages}
        return self._one(models.Forgotten, "DELETE", f"/memories/{segment(id)}", query=query, repeatable=dry_run)

    def forget_scope(self, scope: str, *, dry_run: bool = False, keep_messages: bool = False) -> models.Forgotten:
        body = {"scope": scope, "dry_run": dry_run, "keep_messages": keep_messages}
        return self._one(models.Forgotten, "POST", "/memories/forget", body=body, repeatable=dry_run)

    def log_messages(self, messages: Iterable[Mapping[str, Any]], *, session: str | None = None) -> models.Logged:
        """Keep a chat from another program, so that recall finds it. Each has a `role` and `content`."""
        # With a session and ids, a message that is sent twice is stored once.
        body = {"session": session or uuid4().hex, "messages": [{"id": uuid4().hex, **each} for each in messages]}
        return self._one(models.Logged, "POST", "/messages", body=body, repeatable=True)

    def _one(self, model: type[M], method: str, path: str, **options: Any) -> M:
        return model.model_validate(self._transport.json(method, path, **options))

    def _start(self, model: type[M], path: str, body: Mapping[str, Any], key: str | None) -> M:
        """With a key, a request that is sent twice starts one run. A header holds only ASCII."""
        headers = {"Idempotency-Key": quote(key or str(uuid4()), safe=string.punctuation)}
        return self._one(model, "POST", path, body=given(body), headers=headers, repeatable=True)

    def _found(self, model: type[M], path: str, body: Mapping[str, Any]) -> list[M]:
        found = self._transport.json("POST", path, body=given(body), repeatable=True)
        return [model.model_validate(item) for item in found["items"]]

    def _all(self, model: type[M], path: str, **filters: Any) -> Iterator[M]:
        offset, count = 0, 1
        while offset < count:
            page = self._transport.json("GET", path, query=filters | {"limit": PAGE, "offset": offset})
            yield from map(model.model_validate, page["items"])
            offset, count = offset + PAGE, page["count"]


def segment(value: Id) -> str:
    """As one part of a path, whatever it holds."""
    return quote(str(value), safe="").replace(".", "%2E")
