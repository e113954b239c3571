/* Preloaded into the ranks of `mapctl exec --prove`, so that their monitor learns of sockets and
 * queue pairs that are too short-lived to be found in /proc. It changes no call's result, holds no
 * descriptor, and is not in the data path of TCP or RDMA. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "tools/mapctl/prove/notice.h"

#define EXPORTED __attribute__((visibility("default")))

/* Declares `next`, the function that our wrapper hides. */
#define FIND_NEXT(name)                        \
  static __typeof__(&(name)) _Atomic found;    \
  if (!found) found = dlsym(RTLD_NEXT, #name); \
  __typeof__(&(name)) next = found

static struct sockaddr_un monitor = {.sun_family = AF_UNIX};

static void tell(enum mapctl_notice_kind kind, uint64_t number, const char* name) {
  if (monitor.sun_path[1] == '\0') {
    const char* address = getenv(MAPCTL_WITNESS);
    if (address == NULL) return;
    strncpy(monitor.sun_path + 1, address, sizeof monitor.sun_path - 2);
  }
  struct mapctl_notice notice = {.kind = kind, .number = number};
  strncpy(notice.name, name, sizeof notice.name - 1);
  const int saved = errno;
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd >= 0) {
    TEMP_FAILURE_RETRY(
        syscall(SYS_sendto, fd, &notice, sizeof notice, MSG_NOSIGNAL, &monitor, sizeof monitor));
    close(fd);
  }
  errno = saved;
}

__attribute__((constructor)) static void start(void) {
  tell(MAPCTL_NOTICE_PROGRAM, 0, program_invocation_short_name);
}

static atomic_bool told_of_udp;

/* Reports a socket that has been accepted, or is about to connect or send. Returns `fd`. */
static int announce(int fd) {
  const int saved = errno;
  int family = 0;
  int type = 0;
  uint64_t cookie = 0;
  getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
  if (family == AF_INET || family == AF_INET6) {
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    if (type == SOCK_STREAM) {
      tell(MAPCTL_NOTICE_TCP, cookie, "");
    } else if (!atomic_exchange(&told_of_udp, 1)) {
      tell(MAPCTL_NOTICE_UDP, 0, "");
    }
  }
  errno = saved;
  return fd;
}

EXPORTED int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len) {
  FIND_NEXT(connect);
  return next(announce(fd), addr, len);
}

EXPORTED int accept(int fd, __SOCKADDR_ARG addr, socklen_t* addr_len) {
  FIND_NEXT(accept);
  const int accepted = next(fd, addr, addr_len);
  return accepted < 0 ? accepted : announce(accepted);
}

EXPORTED int accept4(int fd, __SOCKADDR_ARG addr, socklen_t* addr_len, int flags) {
  FIND_NEXT(accept4);
  const int accepted = next(fd, addr, addr_len, flags);
  return accepted < 0 ? accepted : announce(accepted);
}

EXPORTED ssize_t sendto(int fd, const void* buf, size_t n, int flags, __CONST_SOCKADDR_ARG addr,
                        socklen_t addr_len) {
  FIND_NEXT(sendto);
  if (addr_len > 0 && !told_of_udp) announce(fd);
  return next(fd, buf, n, flags, addr, addr_len);
}

EXPORTED int ibv_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask) {
  static __typeof__(&ibv_modify_qp) _Atomic found;
  if (!found) found = dlsym(RTLD_NEXT, "ibv_modify_qp");
  /* RTLD_NEXT does not see a library that an MPI's plug-in has loaded for itself. */
  if (!found) found = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), "ibv_modify_qp");
  const int error = found(qp, attr, attr_mask);
  if (error == 0 && (attr_mask & IBV_QP_PORT) != 0) {
    tell(MAPCTL_NOTICE_QUEUE_PAIR, attr->port_num, qp->context->device->name);
  }
  return error;
}
