import { A2AAgent } from "@mastra/core/a2a";
import { Agent } from "@mastra/core/agent";

/**
 * @param {import("@mastra/core/llm").MastraModelConfig} model
 * @param {string} proxyURL
 */
export function orchestrator(model, proxyURL) {
  const billing = new A2AAgent({ url: `${proxyURL}/.well-known/agent-card.json` });
  return new Agent({
    id: "orchestrator",
    name: "orchestrator",
    instructions: "Delegate. If an agent fails, follow the advice in its last line.",
    model,
    agents: { billing },
  });
}
