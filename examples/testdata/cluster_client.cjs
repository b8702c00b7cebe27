// Runs each line of its input as a command through ioredis's cluster client, and prints the reply or the error.
const { createInterface } = require("node:readline");
const { Cluster } = require("../node/node_modules/ioredis");

const cluster = new Cluster([process.argv[2]]);
cluster.on("error", () => {});
createInterface({ input: process.stdin })
  .on("line", (line) => cluster.call(...line.split(" ")).then((reply) => console.log(String(Number(reply))), (error) => console.log(`error: ${error}`)))
  .on("close", () => process.exit());
