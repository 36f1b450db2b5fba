// For each line "KIND PATH COUNTER" on its input: acquires that lock, increments the counter without a version check, prints "done".
import java.util.Scanner;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryOneTime;

public class CuratorPeer {
  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
      client.start();
      for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
        String[] words = input.nextLine().split(" ");
        InterProcessMutex mutex = switch (words[0]) {
          case "read" -> new InterProcessReadWriteLock(client, words[1]).readLock();
          case "write" -> new InterProcessReadWriteLock(client, words[1]).writeLock();
          default -> new InterProcessMutex(client, words[1]);
        };
        mutex.acquire();
        int count = Integer.parseInt(new String(client.getData().forPath(words[2])));
        Thread.sleep(2);
        client.setData().forPath(words[2], String.valueOf(count + 1).getBytes());
        mutex.release();
        System.out.println("done");
      }
    }
  }
}
