import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import redis.clients.jedis.ConnectionPoolConfig;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.providers.PooledConnectionProvider;

/** The service that examples_test.go drives. */
public final class Service {
  private final UnifiedJedis database;
  private final Guard guard;

  private Service(String weir, String cache, String database) {
    this.database = connect(database);
    this.guard = new Guard(connect(weir), connect(cache), "products", this::load);
  }

  private static UnifiedJedis connect(String addr) {
    ConnectionPoolConfig pool = new ConnectionPoolConfig();
    pool.setMaxTotal(64);
    var config = DefaultJedisClientConfig.builder().build();
    return new UnifiedJedis(new PooledConnectionProvider(HostAndPort.from(addr), config, pool), 1, Duration.ofSeconds(2));
  }

  private Optional<String> load(String id) {
    database.incr("queries");
    String row = database.hget("rows", id);
    database.brpoplpush("gate", "gate", 0);
    if ("broken".equals(row)) {
      throw new IllegalStateException("the query failed");
    }
    return Optional.ofNullable(row);
  }

  private void insert(String id) {
    database.incr("commits");
    database.brpoplpush("commit-gate", "commit-gate", 0);
    database.hset("rows", id, "new");
  }

  private String answer(String request) {
    String[] words = request.split(":");
    try {
      if (words[0].equals("get")) {
        return guard.get(words[1]).orElse("missing");
      }
      guard.create(words[1], () -> insert(words[1]));
      return "created";
    } catch (InterruptedException | RuntimeException e) {
      System.err.println(e);
      return "error";
    }
  }

  public static void main(String[] args) {
    Service service = new Service(args[0], args[1], args[2]);
    for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
      List<CompletableFuture<String>> answers = new ArrayList<>();
      for (String request : in.nextLine().split(" ")) {
        answers.add(CompletableFuture.supplyAsync(() -> service.answer(request), task -> new Thread(task).start()));
      }
      System.out.println(String.join(" ", answers.stream().map(CompletableFuture::join).toList()));
    }
  }
}
