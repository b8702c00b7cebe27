import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import redis.clients.jedis.BuilderFactory;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.CommandObject;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisException;
import redis.clients.jedis.params.SetParams;

/** Cache-aside reads that weir guards, with Jedis. docs/guard.md explains each step. */
public final class Guard {
  private static final int TTL_SECONDS = 300;
  private static final Duration PATIENCE = Duration.ofSeconds(10);
  private static final int WAIT_MS = 500; // less than the client's socket timeout

  /** Could not find out whether the row exists. */
  public static final class UnavailableException extends RuntimeException {
    UnavailableException(String id) {
      super(id);
    }
  }

  /** The row is committed, but may read as missing until its id is added again. */
  public static final class UnannouncedException extends RuntimeException {
    UnannouncedException(String id, Throwable cause) {
      super(id, cause);
    }
  }

  private final UnifiedJedis weir;
  private final UnifiedJedis cache;
  private final String key;
  private final Function<String, Optional<String>> load;
  private final Semaphore localLoads = new Semaphore(8);

  /**
   * @param weir has a pool with a connection for each thread, so that DONE never queues behind WAIT
   * @param load queries the primary database, is empty if there is no such row, and must give up
   *     sooner than the key's LEASE
   */
  public Guard(UnifiedJedis weir, UnifiedJedis cache, String key, Function<String, Optional<String>> load) {
    this.weir = weir;
    this.cache = cache;
    this.key = key;
    this.load = load;
  }

  /**
   * Runs commit, which inserts or undeletes the row, unless weir refuses the id. The add before it
   * covers a crash. The add after it clears a "missing" mark, and reaches a rebuild that began in
   * between.
   */
  public void create(String id, Runnable commit) {
    weir.bfAdd(key, id);
    try {
      commit.run();
    } catch (RuntimeException e) {
      trySend("BF.ADD", id); // the commit may still have happened
      throw e;
    }
    try {
      weir.bfAdd(key, id);
    } catch (JedisException e) {
      throw new UnannouncedException(id, e);
    }
  }

  /** Is empty only if the row does not exist. */
  public Optional<String> get(String id) throws InterruptedException {
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    while (System.nanoTime() - deadline < 0) {
      Optional<String> value = cached(id);
      if (value.isPresent()) {
        return value;
      }
      String token = UUID.randomUUID().toString();
      if (!(trySend("GUARD.CHECK", token, id) instanceof List<?> verdicts)) {
        return loadUnguarded(id, deadline);
      }
      String verdict = BuilderFactory.STRING.build(verdicts.get(0));
      if (verdict.equals("absent")) {
        return Optional.empty();
      }
      if (verdict.equals("load")) {
        return loadLeased(id, token);
      }
      if (verdict.equals("busy") || trySend("GUARD.WAIT", WAIT_MS, id) == null) {
        Thread.sleep(ThreadLocalRandom.current().nextInt(10, 50));
      }
    }
    throw new UnavailableException(id);
  }

  private Optional<String> loadLeased(String id, String token) {
    String outcome = "FAILED";
    try {
      Optional<String> value = fill(id);
      outcome = value.isPresent() ? "FOUND" : "MISSING";
      return value;
    } finally {
      trySend("GUARD.DONE", token, outcome, id); // if it fails, the lease will expire
    }
  }

  private Optional<String> loadUnguarded(String id, long deadline) throws InterruptedException {
    if (!localLoads.tryAcquire(deadline - System.nanoTime(), NANOSECONDS)) {
      throw new UnavailableException(id);
    }
    try {
      return fill(id);
    } finally {
      localLoads.release();
    }
  }

  private Optional<String> fill(String id) {
    // Another caller may have filled the cache since this one missed.
    return cached(id).or(() -> load.apply(id).map(value -> store(id, value)));
  }

  private String store(String id, String value) {
    long ttl = Math.round(TTL_SECONDS * ThreadLocalRandom.current().nextDouble(0.9, 1.1));
    try {
      cache.set(key + ":" + id, value, SetParams.setParams().ex(ttl));
    } catch (JedisException e) {
      // The next reader will load it again.
    }
    return value;
  }

  private Optional<String> cached(String id) {
    try {
      return Optional.ofNullable(cache.get(key + ":" + id));
    } catch (JedisException e) {
      return Optional.empty();
    }
  }

  /** Sends a command on the key, and returns null if it fails. */
  private Object trySend(String command, Object... args) {
    CommandArguments words = new CommandArguments(() -> command.getBytes(UTF_8)).key(key).addObjects(args);
    try {
      return weir.executeCommand(new CommandObject<>(words, BuilderFactory.RAW_OBJECT));
    } catch (JedisException e) {
      return null;
    }
  }
}
