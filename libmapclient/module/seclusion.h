// Keeps the module's private copy of gRPC from disturbing the program that it is a guest in.
#pragma once

#include <csignal>

namespace mapclient {

// Comes before any use of OpenSSL.
void PrepareOpenSsl();

// gRPC then logs nothing, and reads none of the program's environment. It is never shut down.
void StartGrpcOnce();

// Threads that start meanwhile take none of the program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace mapclient
