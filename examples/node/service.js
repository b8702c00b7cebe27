// The service that examples_test.go drives.
import { createInterface } from "node:readline";
import { createClient, createClientPool } from "redis";
import { Guard } from "./guard.js";

const [toWeir, toCache, toDatabase] = process.argv.slice(2).map((addr) => ({
  url: `redis://${addr}`,
  disableOfflineQueue: true,
  commandOptions: { timeout: 2000, rejectInFlight: true },
}));
const weir = createClient(toWeir);
const waits = createClientPool(toWeir);
const cache = createClient(toCache);
const database = createClientPool(toDatabase);
for (const client of [weir, waits, cache, database]) {
  client.on("error", () => {}); // it reconnects, and commands fail meanwhile
  await client.connect();
}

/** @type {(id: string) => Promise<string | null>} */
async function load(id) {
  await database.incr("queries");
  const row = await database.hGet("rows", id);
  await database.brPopLPush("gate", "gate", 0);
  if (row === "broken") throw new Error("the query failed");
  return row;
}

/** @type {(id: string) => Promise<void>} */
async function insert(id) {
  await database.incr("commits");
  await database.brPopLPush("commit-gate", "commit-gate", 0);
  await database.hSet("rows", id, "new");
}

const guard = new Guard({ weir, waits, cache, key: "products", load });

/** @type {(request: string) => Promise<string>} */
async function answer(request) {
  const [verb, id] = request.split(":");
  try {
    if (verb === "get") return (await guard.get(id)) ?? "missing";
    await guard.create(id, () => insert(id));
    return "created";
  } catch (error) {
    console.error(String(error));
    return "error";
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log((await Promise.all(line.split(" ").map(answer))).join(" "));
}
process.exit();
