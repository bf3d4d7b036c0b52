"""Reads the class of the proxy's failures with the function in docs/callers.md:

    python guard.py caller.py SNIPPET_FILE PROXY_ADDRESS

It prints a JSON object with the class that it found in each case. The calls are made with httpx and grpcio, as a2a-python
makes them. That SDK is not installed, so its tasks and exceptions are stand-ins with the attributes that it gives them.
"""

import asyncio
import json
import runpy
import sys
from types import SimpleNamespace

import grpc
import httpx
from google.protobuf import json_format, struct_pb2

type JSON = dict[str, JSON] | list[JSON] | str | float | bool | None
type Outcome = SimpleNamespace | Exception


class SDKError(Exception):
    """The exception of a2a-python 0.3 has the JSON-RPC error as `error`. That of 1.x has its ErrorInfo's metadata as `data`."""

    def __init__(self, **attributes: SimpleNamespace | JSON) -> None:
        vars(self).update(attributes)


def raised_from(cause: Exception) -> SDKError:
    error = SDKError()
    error.__cause__ = cause
    return error


def task_with(metadata: JSON | struct_pb2.Struct) -> SimpleNamespace:
    return SimpleNamespace(status=SimpleNamespace(message=SimpleNamespace(metadata=metadata)))


def send(address: str, script: str) -> httpx.Response:
    message = {"messageId": script, "role": "ROLE_USER", "parts": [{"text": script}]}
    return httpx.post(f"http://{address}/billing/rpc", json={"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}, headers={"A2A-Version": "1.0"})


def http_error(url: str) -> Exception:
    try:
        httpx.get(url, headers={"A2A-Version": "1.0"}).raise_for_status()
    except httpx.HTTPStatusError as error:
        return error
    raise AssertionError(f"{url} gave no error")


async def grpc_error(address: str) -> Exception:
    missing_task = b"\x12\x07missing"  # A GetTaskRequest with that id.
    async with grpc.aio.insecure_channel(address) as channel:
        try:
            await channel.unary_unary("/lf.a2a.v1.A2AService/GetTask")(missing_task, metadata=[("a2a-version", "1.0")])
        except grpc.aio.AioRpcError as error:
            return error
    raise AssertionError("the agent found a missing task")


def outcomes(address: str) -> dict[str, Outcome]:
    metadata = send(address, "fail insufficient_quota").json()["result"]["task"]["status"]["message"]["metadata"]
    details = send(address, "throw 429 Too Many Requests").json()["error"]["data"]
    over_grpc = asyncio.run(grpc_error(address))
    return {
        "a failed task in 0.3": task_with(metadata),
        "a failed task in 1.x": task_with(json_format.ParseDict(metadata, struct_pb2.Struct())),
        "a healthy task in 0.3": SimpleNamespace(status=SimpleNamespace(message=None)),
        "a healthy task in 1.x": task_with(struct_pb2.Struct()),
        "an error in 0.3": SDKError(error=SimpleNamespace(data=details[0]["metadata"])),
        "an error with a list in 0.3": SDKError(error=SimpleNamespace(data=details)),
        "an error with a text in 0.3": SDKError(error=SimpleNamespace(data="a text has no place for a class")),
        "an error in 1.x": SDKError(data=details[0]["metadata"]),
        "an HTTP error": raised_from(http_error(f"http://{address}/billing/rest/tasks/missing")),
        "a gRPC error in 0.3": over_grpc,
        "a gRPC error in 1.x": raised_from(over_grpc),
        "a network error": raised_from(httpx.ConnectError("refused")),
    }


if __name__ == "__main__":
    class_of = runpy.run_path(sys.argv[1])["class_of"]
    print(json.dumps({name: class_of(outcome) for name, outcome in outcomes(sys.argv[2]).items()}))
