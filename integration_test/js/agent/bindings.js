// Serving all three bindings, which SDKs 0.3 and 1 do through the same API.

import { promisify } from "node:util";
import * as grpcJs from "@grpc/grpc-js";
import { REST_PATH, RPC_PATH } from "./card.js";
import { refuseStrangerGrpc } from "./stranger.js";

/** Returns the mount function of an agent, given the SDK's modules and what is peculiar to it. */
export function mountWith({ core, server, express, grpc, cardFor, executorFor }) {
  return async (app, http, runs) => {
    const grpcServer = new grpcJs.Server({ interceptors: [refuseStrangerGrpc(grpcJs)] });
    const port = await promisify(grpcServer.bindAsync).call(
      grpcServer,
      "127.0.0.1:0",
      grpcJs.ServerCredentials.createInsecure(),
    );
    const addresses = { http, grpc: `127.0.0.1:${port}` };

    const card = cardFor(addresses);
    const pushConfigs = new server.InMemoryPushNotificationStore();
    const requestHandler = new server.DefaultRequestHandler(
      card,
      new server.InMemoryTaskStore(),
      executorFor(runs),
      new server.DefaultExecutionEventBusManager(),
      pushConfigs,
      new server.DefaultPushNotificationSender(pushConfigs),
      // A function, because a plain extended card is served only to an authenticated user.
      async () => ({ ...card, name: `${card.name} (extended)` }),
    );

    const userNamed = async (userName) =>
      userName ? { isAuthenticated: true, userName } : new server.UnauthenticatedUser();
    const options = { requestHandler, userBuilder: (request) => userNamed(request.get("Authorization")) };
    app.use(`/${core.AGENT_CARD_PATH}`, express.agentCardHandler({ agentCardProvider: requestHandler }));
    app.use(RPC_PATH, express.jsonRpcHandler(options));
    app.use(REST_PATH, express.restHandler(options));
    grpcServer.addService(
      grpc.A2AService,
      grpc.grpcService({ requestHandler, userBuilder: (call) => userNamed(call.metadata.get("authorization")[0]) }),
    );
    return addresses;
  };
}
