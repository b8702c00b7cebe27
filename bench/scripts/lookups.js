// Looks up batches through node-redis for some seconds, and prints the items, the ones and the nanoseconds.
import { text } from "node:stream/consumers";
import { createClient } from "redis";

const [url, key, form, seconds, size] = process.argv.slice(1);
const callers = 8; // As many as go-redis has.
const client = await createClient({ url }).connect();
const pool = (await text(process.stdin)).split("\n");

/** @type {(ids: string[]) => Promise<number>} */
async function lookUp(ids) {
  let ones = 0;
  if (form === "bulk") {
    const answers = String(await client.sendCommand(["BF.BULKEXISTS", key, `${ids.length}`, "\n", ids.join("\n")]));
    for (let i = 0; i < answers.length; i++) ones += Number(answers[i] === "1");
  } else {
    for (const found of await client.bf.mExists(key, ids)) ones += Number(found);
  }
  return ones;
}

/** @type {(duration: number) => Promise<string>} */
async function run(duration) {
  const start = performance.now();
  let [items, ones] = [0, 0];
  const call = async () => {
    do {
      const first = Math.floor(Math.random() * (pool.length - Number(size)));
      const found = await lookUp(pool.slice(first, first + Number(size)));
      ones += found;
      items += Number(size);
    } while (performance.now() - start < duration * 1e3);
  };
  await Promise.all(Array.from({ length: callers }, call));
  return `${items} ${ones} ${Math.round((performance.now() - start) * 1e6)}`;
}

await run(Number(seconds) / 2); // This lets the compiler settle.
console.log(await run(Number(seconds)));
await client.close();
