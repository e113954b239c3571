// gRPC's health and reflection services, as methods of an RpcServer. The library's own versions
// keep threads that wake several times a second, which a few idle calls can use up, and its
// reflection joins every server of the process as soon as it is linked.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/rpc/broadcast.h"
#include "common/rpc/rpc_server.h"

namespace mapperd {

class Introspection {
 public:
  explicit Introspection(const std::vector<std::vector<Method>>& services);

  std::vector<Method> Methods() const;  // They must not outlive this object.
  void SetServing();                    // Any thread may call it.

 private:
  absl::StatusOr<Job> AskHealth(bool watch, const std::string& bytes) const;
  absl::StatusOr<Job> Reflect(const std::string& bytes) const;

  std::set<std::string> services_;
  Broadcast health_;
  Broadcast unknown_;  // The health of any other service.
};

}  // namespace mapperd
