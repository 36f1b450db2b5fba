// Runs one of Curator's recipes for each line on its input, and prints what happens to it.
import java.util.Scanner;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

public class CuratorRecipes {
  static class Text implements QueueSerializer<String>, QueueConsumer<String> {
    public byte[] serialize(String item) { return item.getBytes(); }
    public String deserialize(byte[] bytes) { return new String(bytes); }
    public void consumeMessage(String item) { System.out.println("consumed " + item); }
    public void stateChanged(CuratorFramework client, ConnectionState state) {}
  }

  public static void main(String[] args) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryForever(100));
    client.getConnectionStateListenable().addListener((ignored, state) -> System.out.println(state));
    client.start();

    InterProcessMutex lock = new InterProcessMutex(client, "/lock");
    LeaderLatch latch = new LeaderLatch(client, "/latch", args[1]);
    latch.addListener(new LeaderLatchListener() {
      public void isLeader() { System.out.println("leading"); }
      public void notLeader() { System.out.println("not leading"); }
    });
    CuratorCache cache = CuratorCache.build(client, "/cache");
    cache.listenable().addListener((type, before, after) -> System.out.println(
        type + " " + (after == null ? before.getPath() : after.getPath() + "=" + new String(after.getData()))));
    DistributedQueue<String> producer = QueueBuilder.builder(client, null, new Text(), "/queue").putInBackground(false).buildQueue();
    producer.start();

    for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
      String[] words = input.nextLine().split(" ");
      switch (words[0]) {
        case "acquire" -> lock.acquire();
        case "release" -> lock.release();
        case "join" -> latch.start();
        case "resign" -> latch.close();
        case "leader" -> System.out.println("leader is " + latch.getLeader().getId());
        case "cache" -> cache.start();
        case "put" -> producer.put(words[1]);
        case "consume" -> QueueBuilder.builder(client, new Text(), new Text(), "/queue").lockPath("/claims").buildQueue().start();
        default -> throw new IllegalArgumentException(words[0]);
      }
      System.out.println("done " + words[0]);
    }
    System.exit(0);
  }
}
