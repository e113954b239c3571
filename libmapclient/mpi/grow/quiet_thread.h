#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace mapclient::grow {

// Starts a thread that takes none of the program's signals.
template <typename Work>
std::thread QuietThread(Work work) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::thread(std::move(work));
}

}  // namespace mapclient::grow
