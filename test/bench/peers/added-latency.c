// Preloaded into a ZooKeeper or quorate server. Adds 2 ms to every sync, and redirects connections to other servers
// to the same port on 127.0.0.2, where added-latency.ts delays them.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void wait_for_disk(void) { usleep(2000); }
static void wait_if_synced(int fd) { if (fcntl(fd, F_GETFL) & O_DSYNC) wait_for_disk(); }

int fsync(int fd) { wait_for_disk(); return REAL(fsync)(fd); }
int fdatasync(int fd) { wait_for_disk(); return REAL(fdatasync)(fd); }
ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t at) { wait_if_synced(fd); return REAL(pwrite64)(fd, bytes, length, at); }
ssize_t pwritev64(int fd, const struct iovec *parts, int count, off64_t at) { wait_if_synced(fd); return REAL(pwritev64)(fd, parts, count, at); }

int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t length) {
  struct sockaddr_in address;
  if (to.__sockaddr__->sa_family != AF_INET) return REAL(connect)(fd, to, length);
  memcpy(&address, to.__sockaddr__, sizeof address);
  address.sin_addr.s_addr = inet_addr("127.0.0.2");
  return REAL(connect)(fd, (struct sockaddr *)&address, sizeof address);
}
