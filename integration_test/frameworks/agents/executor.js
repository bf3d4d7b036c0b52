// Serves the frameworks that have no A2A server of their own, on the official SDK.

import { randomUUID } from "node:crypto";
import { AgentCard, Part, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "sdk-1";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "sdk-1/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "sdk-1/server/express";
import { cardPath, description } from "./shared.js";

/** An executor that reports progress, and leaves what answer throws to the SDK. */
function executorFor(answer) {
  return {
    async execute({ taskId, contextId, userMessage }, bus) {
      const report = (status) =>
        bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })));

      const task = Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } });
      bus.publish(AgentEvent.task({ ...task, history: [userMessage] }));
      report({
        state: "TASK_STATE_WORKING",
        message: { messageId: randomUUID(), role: "ROLE_AGENT", taskId, contextId, parts: [{ text: "Thinking..." }] },
      });

      const text = await answer(userMessage.parts.map((part) => Part.toJSON(part).text ?? "").join(""), contextId);
      const artifact = { artifactId: randomUUID(), parts: [{ text }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
      report({ state: "TASK_STATE_COMPLETED" });
      bus.finished();
    },
    async cancelTask() {
      throw new Error("This agent cannot cancel a task.");
    },
  };
}

/** Mounts an agent that answers a prompt in a context with a text, and returns its paths. */
export function serve(app, origin, name, answer) {
  const base = `/${name}`;
  const card = AgentCard.fromJSON({
    name,
    description,
    version: "1.0.0",
    capabilities: { streaming: true },
    supportedInterfaces: [{ url: new URL(base, origin).href, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executorFor(answer));
  app.use(cardPath(base), agentCardHandler({ agentCardProvider: requestHandler }));
  app.use(base, jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  return { card: cardPath(base), rpc: base, version: "1.0" };
}
