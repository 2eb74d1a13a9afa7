// Plays FrozenLake to the goal, then branches from the second state into a hole. See docs/other-languages.md.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const PROTO = fileURLToPath(new URL("../../../proto/envwire/v1/envwire.proto", import.meta.url));
const [address = "localhost:50051"] = process.argv.slice(2);
const { ENVWIRE_TOKEN: token, ENVWIRE_TLS_CA: authority } = process.env;

// `longs` keeps 64-bit numbers exact. `oneofs` with `defaults` leaves an unset reward undefined, and not 0.
const definition = loadSync(PROTO, { longs: String, enums: String, defaults: true, oneofs: true });
const { EnvironmentService } = grpc.loadPackageDefinition(definition).envwire.v1;
const credentials = authority ? grpc.credentials.createSsl(readFileSync(authority)) : grpc.credentials.createInsecure();
const client = new EnvironmentService(address, credentials, {
  "grpc.max_receive_message_length": -1,
  "grpc.enable_http_proxy": 0,
});

function call(method, request) {
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);
  return promisify(client[method]).call(client, request, metadata, { deadline: Date.now() + 120_000 });
}

// Takes the actions in turn, and gives the state after each. `state` stays as it was.
async function play(label, state, actions) {
  const states = [];
  for (const text of actions) {
    const { nextState, rewards, terminated, truncated } = await call("step", { state, action: { text } });
    const reward = (rewards?.signals ?? []).reduce((total, signal) => total + (signal.reward ?? 0) * signal.weight, 0);
    console.log(`${label} step ${nextState.step}: ${text}, reward ${reward}, done ${terminated || truncated}`);
    states.push((state = nextState));
  }
  return states;
}

try {
  const { state } = await call("reset", { environment: "gymnasium/FrozenLake-v1", seed: 1 });
  console.log(state.observation.text);
  const [second] = await play("main", state, ["down", "down", "right", "right", "down", "right"]);
  await play("branch", second, ["right"]);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  client.close();
}
