"""Runs a program that can connect only to the loopback ip:port addresses in ALLOWED_ADDRESSES:

    python guard.py PROGRAM [ARGUMENT...]

The hook is in place before any library is imported, so no model client or telemetry can leave the machine.
"""

import os
import re
import runpy
import sys
from typing import Any, NoReturn

LOOPBACK = "127.0.0.1"
ALLOWED = os.environ["ALLOWED_ADDRESSES"].split(",")


def refuse(what: str) -> NoReturn:
    # Libraries swallow errors from telemetry, so the tests look for this line.
    print(f"guard blocked {what}", file=sys.stderr, flush=True)
    raise PermissionError(f"guard blocked {what}")


def audit(event: str, args: tuple[Any, ...]) -> None:
    match event:
        case "socket.connect":
            address = args[1]
            target = f"{address[0]}:{address[1]}" if isinstance(address, tuple) else address
            if target not in ALLOWED:
                refuse(f"a connection to {target}")
        case "socket.getaddrinfo" | "socket.gethostbyname" if args[0] != LOOPBACK:
            refuse(f"a look-up of {args[0]}")
        case "socket.gethostbyaddr" | "socket.getnameinfo":
            refuse(f"a look-up of {args[0]}")
        case "socket.sendto" | "socket.sendmsg" if args[1] is not None:
            refuse("a datagram")


if __name__ == "__main__":
    for allowed in ALLOWED:
        if not re.fullmatch(rf"{re.escape(LOOPBACK)}:\d+", allowed):
            sys.exit(f"ALLOWED_ADDRESSES: {allowed} is not {LOOPBACK} with a port")
    sys.addaudithook(audit)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
