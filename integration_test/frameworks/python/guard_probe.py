"""Tries each way out of the process against a port that the test owns, and prints how each ended."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import Callable

import httpx

HOST, PORT = "127.0.0.1", int(sys.argv[1])

WAYS: dict[str, Callable[[], object]] = {
    "allowed": lambda: httpx.get(f"http://{os.environ['ALLOWED_ADDRESSES']}"),
    "httpx": lambda: httpx.get(f"http://{HOST}:{PORT}"),
    "asyncio": lambda: asyncio.run(asyncio.open_connection(HOST, PORT)),
    "socket": lambda: socket.create_connection((HOST, PORT)),
    "lookup": lambda: socket.getaddrinfo("localhost", PORT),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (HOST, PORT)),
}


def ending(way: Callable[[], object]) -> str:
    try:
        way()
    except (OSError, httpx.HTTPError) as error:
        return str(error)
    return "went through"


print(json.dumps({name: ending(way) for name, way in WAYS.items()}))
