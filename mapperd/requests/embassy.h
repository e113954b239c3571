// A candidate's line to the peer clusters. It carries requests and replies, and reads neither.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace mapperd::requests {

// Any thread may call it. Once it is destroyed it calls nothing.
class Embassy {
 public:
  using Done = std::function<void(absl::StatusOr<std::string>)>;
  // Takes a request of the peer `origin`, whose certificate has been checked. Does not block.
  // `reply` is called at most once, on any thread; not at all if the daemon stops.
  using Visitor = std::function<void(const std::string& origin, const std::string& request,
                                     std::function<void(std::string)> reply)>;

  virtual ~Embassy() = default;

  // Passes the peers' requests to `visitor` from now on.
  virtual absl::Status Open(Visitor visitor) = 0;

  // Sends `request` to a candidate of `cluster`. Never blocks. Calls `done` once, on any thread and
  // within 5 s, with what that candidate's visitor replied, or:
  //   NotFound                            `cluster` is not among this site's peers
  //   PermissionDenied, Unauthenticated   one side does not accept the other as a peer
  //   ResourceExhausted                   too many requests wait for that peer
  //   any other                           it does not answer
  virtual void Ask(const std::string& cluster, std::string request, Done done) = 0;
};

// For a site with no peers, and for an agent.
class NoEmbassy final : public Embassy {
 public:
  absl::Status Open(Visitor /*visitor*/) override { return absl::OkStatus(); }
  void Ask(const std::string& cluster, std::string /*request*/, Done done) override {
    done(absl::NotFoundError("cluster " + cluster + " is not among this site's peers"));
  }
};

}  // namespace mapperd::requests
