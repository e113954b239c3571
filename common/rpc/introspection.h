// gRPC's health and reflection services, as methods of an RpcServer.
//
// gRPC's own implementations are unsuitable. They keep threads that wake several times a second,
// and a few idle calls can occupy all of those threads. Merely linking gRPC's reflection service
// also adds it to every server in the process.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/rpc/broadcast.h"
#include "common/rpc/rpc_server.h"

namespace mapperd {

class Introspection {
 public:
  // Describes the services to which `methods` and `streams` belong.
  Introspection(const std::vector<Method>& methods, const Streams& streams);

  std::vector<Method> Methods();  // The methods must not outlive this object.
  void SetServing();              // Any thread may call it.

 private:
  absl::StatusOr<Job> AcceptHealth(bool watch, const std::string& bytes);
  absl::StatusOr<Job> AcceptReflection(const std::string& bytes) const;

  std::set<std::string> services_;
  Broadcast health_;
  Broadcast unknown_service_health_;
};

}  // namespace mapperd
