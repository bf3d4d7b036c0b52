"""Serves a FastA2A agent on the real OpenAI client:

    python guard.py agent.py fasta2a | fasta2a-explaining

It prints its address and the agent's paths, and runs until standard input closes.
"""

import asyncio
import json
import os
import socket
import sys
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import uvicorn
from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.schema import Artifact, Message, TaskIdParams, TaskSendParams, TextPart
from fasta2a.storage import InMemoryStorage
from openai import AsyncOpenAI


@dataclass
class ModelWorker(Worker[None]):
    """Lets the model client's exceptions through to FastA2A."""

    client: AsyncOpenAI

    async def run_task(self, params: TaskSendParams) -> None:
        await self.storage.update_task(params["id"], "working")
        messages = self.build_message_history([params["message"]])
        completion = await self.client.chat.completions.create(model="gpt-4o", messages=messages)
        artifacts = self.build_artifacts(completion.choices[0].message.content or "")
        await self.storage.update_task(params["id"], "completed", new_artifacts=artifacts)

    async def cancel_task(self, params: TaskIdParams) -> None:
        await self.storage.update_task(params["id"], "canceled")

    def build_message_history(self, history: list[Message]) -> list[Any]:
        parts = (part for message in history for part in message["parts"])
        return [{"role": "user", "content": part["text"]} for part in parts if part["kind"] == "text"]

    def build_artifacts(self, result: str) -> list[Artifact]:
        return [Artifact(artifact_id=str(uuid4()), parts=[TextPart(kind="text", text=result)])]


class ExplainingWorker(ModelWorker):
    """Reports the cause, with the lines in docs/frameworks.md."""

    async def run_task(self, params: TaskSendParams) -> None:
        try:
            await super().run_task(params)
        except Exception as error:
            cause = Message(role="agent", kind="message", message_id=str(uuid4()), parts=[TextPart(kind="text", text=f"Error: {error}")])
            await self.storage.update_task(params["id"], "failed", new_messages=[cause])


WORKERS = {"fasta2a": ModelWorker, "fasta2a-explaining": ExplainingWorker}


async def serve(name: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    broker, storage = InMemoryBroker(), InMemoryStorage[None]()
    client = AsyncOpenAI(base_url=f"{os.environ['PROVIDER_URL']}/v1", api_key="mock-key", max_retries=0)
    app = FastA2A(storage=storage, broker=broker, url=f"http://{address}")
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning"))

    async with app.task_manager, WORKERS[name](broker, storage, client).run():
        serving = asyncio.create_task(server.serve([listener]))
        agent = {"card": "/.well-known/agent-card.json", "rpc": "/", "version": "0.3", "neverBlocks": True}
        print(json.dumps({"address": address, "agents": {"openai": agent}}), flush=True)
        await asyncio.to_thread(sys.stdin.read)
        server.should_exit = True
        await serving


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
