"""Cache-aside reads that weir guards, with redis-py. docs/guard.md explains each step."""

import random
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import Redis, RedisError

TTL_SECONDS = 300
PATIENCE_SECONDS = 10
WAIT_MS = 500  # less than the client's socket_timeout
LOCAL_LOADS = 8


class UnavailableError(Exception):
    """Could not find out whether the row exists."""


class UnannouncedError(Exception):
    """The row is committed, but may read as missing until its id is added again."""


class Guard:
    """Both clients need decode_responses=True and a socket_timeout. Make them with
    Redis.from_url, as Redis() may retry a server that is down for seconds.

    load queries the primary database, returns None if there is no such row,
    and must give up sooner than the key's LEASE.
    """

    def __init__(self, weir: "Redis[str]", cache: "Redis[str]", key: str, load: Callable[[str], str | None]) -> None:
        self._send: Callable[..., Any] = weir.execute_command
        self._cache, self._key, self._load = cache, key, load
        self._local_loads = threading.Semaphore(LOCAL_LOADS)

    def create(self, row_id: str, commit: Callable[[], None]) -> None:
        """Runs commit, which inserts or undeletes the row, unless weir refuses the id.

        The add before it covers a crash. The add after it clears a "missing"
        mark, and reaches a rebuild that began in between.
        """
        self._send("BF.ADD", self._key, row_id)
        try:
            commit()
        except BaseException:  # the commit may still have happened
            with suppress(RedisError):
                self._send("BF.ADD", self._key, row_id)
            raise
        try:
            self._send("BF.ADD", self._key, row_id)
        except RedisError as error:
            raise UnannouncedError(row_id) from error

    def get(self, row_id: str) -> str | None:
        """Returns None only if the row does not exist."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (value := self._cached(row_id)) is None:
            if time.monotonic() > deadline:
                raise UnavailableError(row_id)
            token = uuid.uuid4().hex
            try:
                [verdict] = self._send("GUARD.CHECK", self._key, token, row_id)
            except RedisError:
                return self._load_unguarded(row_id, deadline)
            if verdict == "absent":
                return None
            if verdict == "load":
                return self._load_leased(row_id, token)
            if verdict == "wait":
                with suppress(RedisError):
                    self._send("GUARD.WAIT", self._key, WAIT_MS, row_id)
                    continue
            time.sleep(random.uniform(0.01, 0.05))
        return value

    def _load_leased(self, row_id: str, token: str) -> str | None:
        outcome = "FAILED"
        try:
            value = self._fill(row_id)
            outcome = "MISSING" if value is None else "FOUND"
            return value
        finally:
            with suppress(RedisError):  # the lease will expire
                self._send("GUARD.DONE", self._key, token, outcome, row_id)

    def _load_unguarded(self, row_id: str, deadline: float) -> str | None:
        if not self._local_loads.acquire(timeout=max(0, deadline - time.monotonic())):
            raise UnavailableError(row_id)
        try:
            return self._fill(row_id)
        finally:
            self._local_loads.release()

    def _fill(self, row_id: str) -> str | None:
        # Another caller may have filled the cache since this one missed.
        if (value := self._cached(row_id)) is None and (value := self._load(row_id)) is not None:
            with suppress(RedisError):
                self._cache.set(f"{self._key}:{row_id}", value, ex=round(TTL_SECONDS * random.uniform(0.9, 1.1)))
        return value

    def _cached(self, row_id: str) -> str | None:
        try:
            return self._cache.get(f"{self._key}:{row_id}")
        except RedisError:
            return None
