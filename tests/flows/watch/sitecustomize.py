"""Python loads this into each process of a test. It notes every host named, and refuses all but loopback."""

import os
import sys
from pathlib import Path

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def _watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    with Path(os.environ["WATCH_LOG"]).open("a") as log:
        print("loopback" if host in LOOPBACK else f"{event} {host!r}", file=log)
    if host not in LOOPBACK:
        raise OSError(f"{host} is beyond loopback")


sys.addaudithook(_watch)
