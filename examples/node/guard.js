// Cache-aside reads that weir guards, with node-redis. docs/guard.md explains each step.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const TTL_SECONDS = 300;
const PATIENCE_MS = 10_000;
const WAIT_MS = 500; // less than the clients' timeout
const LOCAL_LOADS = 8;

/** Could not find out whether the row exists. */
export class UnavailableError extends Error {}

/** The row is committed, but may read as missing until its id is added again. */
export class UnannouncedError extends Error {}

/**
 * @typedef {{ sendCommand(args: string[]): Promise<unknown> }} Client
 * @typedef {object} Options Each client needs these, to fail rather than hang when its server does.
 *   `{ disableOfflineQueue: true, commandOptions: { timeout: 2000, rejectInFlight: true } }`
 * @property {Client} weir
 * @property {Client} waits A pool for weir, as GUARD.WAIT holds up whatever shares its connection.
 * @property {Client} cache
 * @property {string} key
 * @property {(id: string) => Promise<string | null>} load Queries the primary database,
 *   gives null if there is no such row, and must give up sooner than the key's LEASE.
 */

export class Guard {
  #options;
  #localLoads = 0;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
  }

  /**
   * Runs commit, which inserts or undeletes the row, unless weir refuses the id.
   * The add before it covers a crash. The add after it clears a "missing" mark,
   * and reaches a rebuild that began in between.
   * @param {string} id
   * @param {() => Promise<void>} commit
   * @returns {Promise<void>}
   */
  async create(id, commit) {
    const { weir, key } = this.#options;
    const add = () => weir.sendCommand(["BF.ADD", key, id]);
    await add();
    try {
      await commit();
    } catch (error) {
      await add().catch(() => {}); // the commit may still have happened
      throw error;
    }
    await add().catch((cause) => {
      throw new UnannouncedError(id, { cause });
    });
  }

  /**
   * @param {string} id
   * @returns {Promise<string | null>} null only if the row does not exist
   */
  async get(id) {
    const { weir, waits, key } = this.#options;
    const backOff = () => sleep(randomInt(10, 50));
    for (const deadline = performance.now() + PATIENCE_MS; performance.now() < deadline; ) {
      const value = await this.#cached(id);
      if (value !== null) return value;
      const token = randomUUID();
      const reply = await weir.sendCommand(["GUARD.CHECK", key, token, id]).catch(() => ["down"]);
      const [verdict] = /** @type {string[]} */ (reply);
      if (verdict === "absent") return null;
      if (verdict === "load") return this.#loadLeased(id, token);
      if (verdict === "down" && this.#localLoads < LOCAL_LOADS) return this.#loadUnguarded(id);
      if (verdict === "wait") await waits.sendCommand(["GUARD.WAIT", key, `${WAIT_MS}`, id]).catch(backOff);
      else await backOff();
    }
    throw new UnavailableError(id);
  }

  /** @type {(id: string, token: string) => Promise<string | null>} */
  async #loadLeased(id, token) {
    const { weir, key } = this.#options;
    let outcome = "FAILED";
    try {
      const value = await this.#fill(id);
      outcome = value === null ? "MISSING" : "FOUND";
      return value;
    } finally {
      await weir.sendCommand(["GUARD.DONE", key, token, outcome, id]).catch(() => {}); // the lease will expire
    }
  }

  /** @type {(id: string) => Promise<string | null>} */
  #loadUnguarded(id) {
    this.#localLoads++;
    return this.#fill(id).finally(() => this.#localLoads--);
  }

  /** @type {(id: string) => Promise<string | null>} */
  async #fill(id) {
    const { cache, key, load } = this.#options;
    // Another caller may have filled the cache since this one missed.
    const cached = await this.#cached(id);
    if (cached !== null) return cached;
    const value = await load(id);
    if (value !== null) {
      const ttl = Math.round(TTL_SECONDS * (0.9 + 0.2 * Math.random()));
      await cache.sendCommand(["SET", `${key}:${id}`, value, "EX", `${ttl}`]).catch(() => {});
    }
    return value;
  }

  /** @type {(id: string) => Promise<string | null>} */
  async #cached(id) {
    const { cache, key } = this.#options;
    return /** @type {string | null} */ (await cache.sendCommand(["GET", `${key}:${id}`]).catch(() => null));
  }
}
