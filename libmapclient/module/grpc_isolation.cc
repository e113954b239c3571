// Keeps the module's private copy of gRPC from disturbing the program that loaded it.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <string_view>

// The linker's --wrap option sends gRPC's calls of secure_getenv and connect here, because gRPC has
// no options for what these wrappers do.
extern "C" {

// Hides the environment. The program's GRPC_* and proxy variables are meant for the program's own
// gRPC, and a library must not call setenv.
char* __wrap_secure_getenv(const char* name) {
  const std::string_view wanted = name;
  // gRPC's own resolver misses hosts that only NIS or LDAP knows.
  if (wanted == "GRPC_DNS_RESOLVER") return const_cast<char*>("native");
  // gRPC would poll every five seconds in case no thread is polling, but our thread always is.
  if (wanted == "GRPC_CLIENT_CHANNEL_BACKUP_POLL_INTERVAL_MS") return const_cast<char*>("0");
  return nullptr;
}

int __real_connect(int socket, const sockaddr* address, socklen_t size);

// Turns on TCP keepalive to detect a dead peer. gRPC's own pings would wake the daemon.
int __wrap_connect(int socket, const sockaddr* address, socklen_t size) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof value);
  };
  if (address->sa_family != AF_UNIX) {
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 5);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 2);
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, 15'000);
  }
  return __real_connect(socket, address, size);
}
}
