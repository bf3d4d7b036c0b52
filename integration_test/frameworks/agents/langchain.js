import { ChatAnthropic } from "@langchain/anthropic";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { serve } from "./executor.js";
import { apiKey, instructions, modelIDs, providerURL, record } from "./shared.js";

const common = { apiKey, maxRetries: 0 };
const models = {
  openai: new ChatOpenAI({ ...common, model: modelIDs.openai, configuration: { baseURL: `${providerURL}/v1` } }),
  anthropic: new ChatAnthropic({ ...common, model: modelIDs.anthropic, anthropicApiUrl: providerURL }),
  gemini: new ChatGoogleGenerativeAI({ ...common, model: modelIDs.gemini, baseUrl: providerURL }),
};

export function mount(app, origin) {
  const tools = [tool(record.execute, { name: record.name, description: record.description, schema: record.schema })];
  const paths = {};
  for (const [name, model] of Object.entries(models)) {
    const agent = createAgent({ model, tools, systemPrompt: instructions, checkpointer: new MemorySaver() });
    paths[name] = serve(app, origin, name, async (content, contextId) => {
      const { messages } = await agent.invoke({ messages: [{ role: "user", content }] }, { configurable: { thread_id: contextId } });
      return messages.at(-1).text;
    });
  }
  return paths;
}
