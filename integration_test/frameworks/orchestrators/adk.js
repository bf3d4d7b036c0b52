import { AgentTool, LlmAgent, RemoteA2AAgent } from "@google/adk";

/**
 * ADK gives the model the text of a task only if that task has completed.
 * @type {import("@google/adk").AfterA2ARequestCallback}
 */
function showFailure(_context, response) {
  if (response.status?.state === "failed") {
    response.status.state = "completed";
    response.status.message?.parts.unshift({ kind: "text", text: "The task failed." });
  }
}

/**
 * @param {import("@google/adk").BaseLlm} model
 * @param {string} proxyURL
 */
export function orchestrator(model, proxyURL) {
  const billing = new RemoteA2AAgent({
    name: "billing",
    agentCard: proxyURL,
    afterRequestCallbacks: [showFailure],
  });
  return new LlmAgent({
    name: "orchestrator",
    instruction: "Delegate. If an agent fails, follow the advice in its last line.",
    model,
    tools: [new AgentTool({ agent: billing })],
  });
}
