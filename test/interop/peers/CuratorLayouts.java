// Uses Curator's service discovery and counter according to each line of standard input.
import java.util.Scanner;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceType;
import org.apache.curator.x.discovery.UriSpec;

public class CuratorLayouts {
  public static class Details {
    public String zone = "west";
    public String toString() { return "zone " + zone; }
  }

  public static void main(String[] args) throws Exception {
    // Jackson looks there for the class that a payload names.
    Thread.currentThread().setContextClassLoader(Details.class.getClassLoader());
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryForever(100));
    client.start();
    ServiceDiscovery<Object> discovery = ServiceDiscoveryBuilder.builder(Object.class).client(client).basePath("/services").build();
    discovery.start();

    for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
      String[] words = input.nextLine().split(" ");
      switch (words[0]) {
        case "register" -> discovery.registerService(ServiceInstance.builder()
            .name(words[1]).id(words[2]).serviceType(ServiceType.valueOf(words[2])).address("java.example").port(80).sslPort(443)
            .payload(new Details()).uriSpec(new UriSpec("{scheme}://{address}:{port}")).build());
        case "unregister" -> discovery.unregisterService(discovery.queryForInstance(words[1], words[2]));
        case "list" -> discovery.queryForInstances(words[1]).forEach(found -> System.out.printf(
            "instance %s %s %s %s %s %s %s %s%n", found.getName(), found.getId(), found.getAddress(), found.getPort(),
            found.getSslPort(), found.getServiceType(), found.isEnabled(), found.getPayload()));
        case "add" -> {
          DistributedAtomicLong counter = new DistributedAtomicLong(client, words[1], new RetryForever(1));
          System.out.println("value " + counter.add(Long.valueOf(words[2])).postValue());
        }
        default -> throw new IllegalArgumentException(words[0]);
      }
      System.out.println("done " + words[0]);
    }
    System.exit(0);
  }
}
