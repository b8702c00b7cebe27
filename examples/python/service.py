"""The service that examples_test.go drives."""

import sys
from concurrent.futures import ThreadPoolExecutor

from redis import Redis

from guard import Guard

weir, cache, database = (Redis.from_url(f"redis://{addr}", decode_responses=True, socket_timeout=5) for addr in sys.argv[1:])


def load(row_id: str) -> str | None:
    database.incr("queries")
    row = database.hget("rows", row_id)
    database.brpoplpush("gate", "gate")
    if row == "broken":
        raise OSError("the query failed")
    return row


def insert(row_id: str) -> None:
    database.incr("commits")
    database.brpoplpush("commit-gate", "commit-gate")
    database.hset("rows", row_id, "new")


guard = Guard(weir, cache, "products", load)


def answer(request: str) -> str:
    verb, row_id = request.split(":")
    try:
        if verb == "create":
            guard.create(row_id, lambda: insert(row_id))
            return "created"
        return guard.get(row_id) or "missing"
    except Exception as error:
        print(repr(error), file=sys.stderr)
        return "error"


with ThreadPoolExecutor(64) as pool:
    for line in sys.stdin:
        print(*pool.map(answer, line.split()), flush=True)
