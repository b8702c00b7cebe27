"""Runs each line of its input as a command through redis-py's cluster client, and prints the reply or the error."""

import logging
import sys

from redis.cluster import RedisCluster

logging.disable()  # it logs each redirection
host, port = sys.argv[1].rsplit(":", 1)
cluster = RedisCluster(host=host, port=int(port))
for line in sys.stdin:
    try:
        print(int(cluster.execute_command(*line.split())), flush=True)
    except Exception as error:
        print("error:", repr(error), flush=True)
