"""Looks up batches through redis-py for some seconds, and prints the items, the ones and the nanoseconds."""

import random
import sys
import time

from redis import Redis

url, key, form, seconds, size = sys.argv[1:]
client = Redis.from_url(url, decode_responses=True)
pool = sys.stdin.read().split()


def look_up(ids: list[str]) -> int:
    if form == "bulk":
        answers: str = client.execute_command("BF.BULKEXISTS", key, len(ids), "\n", "\n".join(ids))
        return answers.count("1")
    return sum(client.execute_command("BF.MEXISTS", key, *ids))


def run(duration: float) -> tuple[int, int, int]:
    items, ones, start = 0, 0, time.monotonic_ns()
    while items == 0 or time.monotonic_ns() - start < duration * 1e9:
        first = random.randrange(len(pool) - int(size))
        ones += look_up(pool[first : first + int(size)])
        items += int(size)
    return items, ones, time.monotonic_ns() - start


run(float(seconds) / 8)  # This connects.
print(*run(float(seconds)))
