// All the I/O of a TreeNode. The daemon implements it with sockets and files, and the simulation in
// memory. No method may call back into the TreeNode.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "core/tree/messages.h"

namespace mapperd {

class TreeIo {
 public:
  virtual ~TreeIo() = default;

  // A connection delivers messages in order, or breaks. Messages that are sent before it has opened
  // are queued.
  virtual ConnectionId Dial(const std::string& address) = 0;
  virtual void Send(ConnectionId connection, const Message& message) = 0;
  virtual void Close(ConnectionId connection) = 0;

  // Builds a file set from a staged base, checks its digest, and keeps it without activating it.
  //   DataLoss, OutOfRange  the patch is bad
  //   ResourceExhausted     the node lacks only disk space, so fetching again would not help
  //   any other error       the fault is this node's
  virtual absl::Status Stage(const Patch& patch) = 0;
  // Releases every other staged file set.
  virtual void KeepOnly(std::span<const ShortDigest> file_sets) = 0;
  // Returns a patch with no base. On the coordinator, it works even if staging has failed.
  virtual absl::StatusOr<Patch> FullPatch(ShortDigest file_set) = 0;
  // Compares a staged file set with the state of this node's own ports.
  virtual std::optional<Objection> Check(ShortDigest file_set) = 0;
  // Shows a staged file set to this node's clients. ResourceExhausted means the same as in Stage().
  virtual absl::Status Activate(const std::shared_ptr<const CommitNotice>& notice) = 0;
};

}  // namespace mapperd
