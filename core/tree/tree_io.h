// All that a node's state machines do to the outside. The daemon has sockets and files behind it,
// and a simulation has neither. No call comes back into the state machines.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "core/tree/messages.h"

namespace mapperd {

class TreeIo {
 public:
  virtual ~TreeIo() = default;

  // A link delivers in order or breaks. What is sent before it opens waits.
  virtual ConnectionId Dial(const std::string& address) = 0;
  virtual void Send(ConnectionId link, const Message& message) = 0;
  virtual void Close(ConnectionId link) = 0;

  // Makes an edition from one that is staged, and checks its digest. DataLoss or OutOfRange blame
  // the parcel, and any other error this node. ResourceExhausted says that only room is lacking,
  // here and in Activate, so that nothing is fetched again for it.
  virtual absl::Status Stage(const Patch& parcel) = 0;
  virtual void KeepOnly(std::span<const ShortDigest> editions) = 0;
  // A parcel with no base. The coordinator has one even for an edition that it could not stage.
  virtual absl::StatusOr<Patch> Whole(ShortDigest edition) = 0;
  // Compares a staged edition with what this node sees of its own ports.
  virtual std::optional<Objection> Check(ShortDigest edition) = 0;
  virtual absl::Status Activate(const std::shared_ptr<const CommitNotice>& verdict) = 0;
};

}  // namespace mapperd
