// mapperd-traffic PROBES_PER_SECOND SECONDS LID...
//
// Sends LID-routed probes round robin, and obeys lines on its standard input until that closes:
//   progress  prints the latest round begun, the latest finished, and the latest with no loss
//   take      prints "LID SENT LOST FIRST_LOSS LAST_LOSS" for each target, in nanoseconds of
//             CLOCK_MONOTONIC, and resets the counts
#include <infiniband/mad.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "core/fabric/ids.h"
#include "fmt/core.h"

namespace {

using Clock = std::chrono::steady_clock;

// The simulator reports an instrument's loss at once. The timeout is long so that a busy machine
// does not look like a loss.
constexpr unsigned kTimeoutMs = 30'000;

struct Target {
  int lid = 0;
  std::uint64_t sent = 0;
  std::uint64_t lost = 0;
  std::chrono::nanoseconds first_loss{};
  std::chrono::nanoseconds last_loss{};
};

// ibsim lets any switch answer a packet that has looped for 16 hops, so the answer must name `lid`.
bool Reaches(const ibmad_port* port, int lid) {
  std::array<std::uint8_t, IB_SMP_DATA_SIZE> info{};
  ib_portid_t address{.lid = lid};
  if (smp_query_via(info.data(), &address, IB_ATTR_PORT_INFO, 0, kTimeoutMs, port) == nullptr) {
    return false;
  }
  const unsigned offset = lid - mad_get_field(info.data(), 0, IB_PORT_LID_F);
  return offset < 1U << mad_get_field(info.data(), 0, IB_PORT_LMC_F);
}

class Sender {
 public:
  Sender(const ibmad_port* port, std::vector<Target> targets)
      : port_(port), targets_(std::move(targets)) {}

  void SendNext() {
    if (next_ == 0) ++begun_;
    Target& target = targets_[next_];
    ++target.sent;
    if (!Reaches(port_, target.lid)) {
      target.last_loss = Clock::now().time_since_epoch();
      if (target.lost++ == 0) target.first_loss = target.last_loss;
      lossy_ = begun_;
    }
    next_ = (next_ + 1) % targets_.size();
    if (next_ != 0) return;
    finished_ = begun_;
    if (lossy_ != begun_) clean_ = begun_;
  }

  void Obey(std::string_view command) {
    if (command == "progress") fmt::print("{} {} {}\n", begun_, finished_, clean_);
    if (command == "take") {
      for (Target& target : targets_) {
        fmt::print("{} {} {} {} {}\n", target.lid, target.sent, target.lost,
                   target.first_loss.count(), target.last_loss.count());
        target = {.lid = target.lid};
      }
    }
    fmt::print("traffic> ");
    std::fflush(stdout);
  }

 private:
  const ibmad_port* port_;
  std::vector<Target> targets_;
  std::size_t next_ = 0;
  std::uint64_t begun_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t clean_ = 0;
  std::uint64_t lossy_ = 0;
};

bool InputArrivesBy(Clock::time_point time) {
  const timespec wait =
      absl::ToTimespec(absl::FromChrono(std::max(time - Clock::now(), Clock::duration::zero())));
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return ppoll(&input, 1, &wait, nullptr) > 0;
}

}  // namespace

int main(int argc, char** argv) {
  int rate = 0;
  int seconds = 0;
  bool valid = argc > 3 && absl::SimpleAtoi(argv[1], &rate) &&
               absl::SimpleAtoi(argv[2], &seconds) && rate > 0;
  std::vector<Target> targets;
  for (int i = 3; valid && i < argc; ++i) {
    int& lid = targets.emplace_back().lid;
    valid = absl::SimpleAtoi(argv[i], &lid) && lid >= 1 && lid <= mapperd::kMaxLid;
  }
  if (!valid) {
    fmt::print(stderr, "usage: mapperd-traffic PROBES_PER_SECOND SECONDS UNICAST_LID...\n");
    return 2;
  }
  int management_class = IB_SMI_CLASS;
  ibmad_port* port = mad_rpc_open_port(nullptr, 0, &management_class, 1);
  if (port == nullptr) return 1;  // libibmad has said why.
  mad_rpc_set_retries(port, 1);   // It counts attempts.

  Sender sender(port, std::move(targets));
  sender.Obey("");
  const Clock::duration interval = Clock::duration(std::chrono::seconds(1)) / rate;
  const Clock::time_point end = Clock::now() + std::chrono::seconds(seconds);
  for (Clock::time_point due = Clock::now(); due < end;) {
    if (InputArrivesBy(due)) {
      std::string command;
      if (!std::getline(std::cin, command)) break;
      sender.Obey(command);
    }
    if (Clock::now() < due) continue;
    sender.SendNext();
    due = std::max(due + interval, Clock::now());
  }
  mad_rpc_close_port(port);
}
