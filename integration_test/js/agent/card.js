// What the cards of all versions have in common.

export const RPC_PATH = "/rpc";
export const REST_PATH = "/rest";

const DESCRIPTION = "Follows the script in the text of each message.";

export const BASE_CARD = {
  name: "Scripted agent",
  description: DESCRIPTION,
  version: "1.0.0",
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "script", name: "script", description: DESCRIPTION, tags: ["script"] }],
};

/** Returns the [binding, URL] pairs of an agent, JSON-RPC first. */
export function interfaces({ http, grpc }) {
  return [
    ["JSONRPC", `http://${http}${RPC_PATH}`],
    ["HTTP+JSON", `http://${http}${REST_PATH}`],
    ["GRPC", grpc],
  ];
}
