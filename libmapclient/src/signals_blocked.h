// Keeps the library's threads from receiving the program's signals.
#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace mapclient {

// Blocks every signal on the calling thread until the end of the scope. A thread that is started in
// the scope inherits the mask, and keeps it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

// Starts a thread that receives none of the program's signals.
template <typename Work>
std::thread StartWithSignalsBlocked(Work work) {
  const SignalsBlocked blocked;
  return std::thread(std::move(work));
}

}  // namespace mapclient
