// A cluster of real etcd members, with mutual TLS.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/sim/credentials.h"
#include "tools/sim/process.h"

namespace mapperd::test {

struct EtcdOptions {
  struct Member {
    // Its IP address, where it takes ports 2379 and 2380. Empty: free ports on loopback.
    std::string address;
    // Goes before the command, such as {"ip", "netns", "exec", "head1"}, and must end in an exec.
    std::vector<std::string> prefix;
  };
  std::vector<Member> members = std::vector<Member>(3);
  std::vector<std::string> flags;  // For every member. They override ours.
};

// The members are killed when this object goes, or the thread that started them ends.
class Etcd {
 public:
  // Returns when every member serves. Their data and logs go into `folder`.
  static absl::StatusOr<std::unique_ptr<Etcd>> Start(const std::filesystem::path& folder,
                                                     Credentials& credentials,
                                                     const EtcdOptions& options = {});

  std::vector<std::string> addresses() const;  // "HOST:PORT", as the setting `etcd` has them.
  std::size_t Leader() const;                  // The member that last won one of etcd's elections.

  void Kill(std::size_t member);
  void Stop(std::size_t member);  // SIGSTOP. Returns when it has taken effect.
  void Continue(std::size_t member);
  // Kills the member if it runs, and starts it on its data. It cannot serve without a quorum, so
  // this does not wait for that.
  absl::Status Restart(std::size_t member);
  absl::Status AwaitServing(std::size_t member);

 private:
  struct Member {
    std::string address;
    Command command;
    std::size_t log_start = 0;  // Where its present run begins.
    std::optional<Process> process;
  };
  Etcd() = default;

  std::vector<Member> members_;
};

}  // namespace mapperd::test
