// Has one of the guide's orchestrators, whose model is the mock provider, work on a prompt:
//
//   node --import ./guard.js orchestrate.js FRAMEWORK PROXY_URL PROMPT

import { run } from "../js/program.js";
import { apiKey, modelIDs, providerURL } from "./agents/shared.js";

/** @type {Record<string, (proxyURL: string, prompt: string) => Promise<void>>} */
const frameworks = {
  async adk(proxyURL, prompt) {
    const { Gemini, InMemoryRunner, setLogger } = await import("@google/adk");
    const { orchestrator } = await import("./orchestrators/adk.js");
    setLogger(null);
    process.env.GOOGLE_GEMINI_BASE_URL = providerURL;
    const agent = orchestrator(new Gemini({ model: modelIDs.gemini, apiKey }), proxyURL);
    const newMessage = { role: "user", parts: [{ text: prompt }] };
    await Array.fromAsync(new InMemoryRunner({ agent }).runEphemeral({ userId: "user", newMessage }));
  },

  async mastra(proxyURL, prompt) {
    const { createOpenAI } = await import("@ai-sdk/openai");
    const { orchestrator } = await import("./orchestrators/mastra.js");
    const model = createOpenAI({ apiKey, baseURL: `${providerURL}/v1` }).chat(modelIDs.openai);
    await orchestrator(model, proxyURL).generate(prompt);
  },
};

await run(async () => {
  const [framework, proxyURL, prompt] = process.argv.slice(2);
  await frameworks[framework](proxyURL, prompt);
});
