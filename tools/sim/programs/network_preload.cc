// ibsim's sockets are abstract unix ones, whose names hold only in the network namespace where the
// socket was made. Preloaded into a client in another, this makes them in the namespace of the
// client's parent, or of the process $MAPPERD_OUTSIDE_PID, which is the simulator's.
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

extern "C" int socket(int domain, int type, int protocol) noexcept {
  const auto make = [&] { return static_cast<int>(syscall(SYS_socket, domain, type, protocol)); };
  // Everyone but ibsim's shim adds SOCK_CLOEXEC to the type.
  if (domain != AF_UNIX || type != SOCK_DGRAM) return make();
  const int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
  const char* named = std::getenv("MAPPERD_OUTSIDE_PID");
  const std::string pid = named != nullptr ? named : std::to_string(getppid());
  const int outside = open(("/proc/" + pid + "/ns/net").c_str(), O_RDONLY | O_CLOEXEC);
  if (setns(outside, CLONE_NEWNET) != 0) std::abort();
  const int made = make();
  if (setns(own, CLONE_NEWNET) != 0) std::abort();
  close(own);
  close(outside);
  return made;
}
