// What a test can set in the model of real switches, and what the model counts. All of it is
// trivially copyable, since it crosses a socket.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

namespace mapperd::test {

// Assumptions: no timings of real switches are published.
inline constexpr std::chrono::microseconds kDefaultServiceTime{100};
inline constexpr int kDefaultQueueLength = 16;

inline constexpr std::uint16_t kNodeInfoAttribute = 0x11;
inline constexpr std::uint16_t kSwitchInfoAttribute = 0x12;
inline constexpr std::uint16_t kPortInfoAttribute = 0x15;
inline constexpr std::uint16_t kLftAttribute = 0x19;
inline constexpr std::uint16_t kMftAttribute = 0x1b;
inline constexpr std::uint16_t kAdaptiveRoutingAttribute = 0xff20;

inline constexpr std::uint16_t kVirtualizationSupported = 1 << 2;  // In CapabilityMask2.

enum class Program : std::uint8_t {
  kOpenSm,  // With the plug-in. All OpenSMs count as one, and so do all daemons.
  kDaemon,
  kOther,  // Whatever else Simulator::At starts.
  kAll,
  kInstrument,  // The test's own means of observation. Never counted.
};

enum class Method : std::uint8_t { kAny = 0, kGet = 1, kSet = 2 };

enum class AdaptiveRouting : std::uint8_t {
  kOff,
  kOn,            // Until the switch's first LFT Set, which turns it off.
  kOnNoFallback,  // Bit 24 is set: it stays on, and every LFT Set is answered with an error.
};

// What happens to the SMPs for a node that match.
struct RequestFault {
  enum class Effect : std::uint8_t {
    kLoseRequest,
    kLoseAnswer,  // A Set takes effect.
    kRefuse,      // Answered with `status`. A Set has no effect.
  };
  std::uint16_t attribute = 0;  // Zero matches all.
  Method method = Method::kAny;
  Program program = Program::kAll;
  Effect effect = Effect::kLoseRequest;
  std::uint16_t status = 0x1c;                  // "Invalid value". BUSY is 1.
  int skip = 0;                                 // So many matches pass first.
  int count = std::numeric_limits<int>::max();  // Then so many are hit. A retry counts anew.
};

// Overwrites one field in a node's answers to an SMP.
struct AnswerRewrite {
  std::uint16_t attribute = 0;
  std::optional<std::uint8_t> port = std::nullopt;  // For PortInfo. By default every port.
  int offset = 0;  // In bits from the attribute's start, as in the specification's tables.
  int length = 0;
  std::uint64_t value = 0;
  bool sets_bits_only = false;  // ORs `value` into the field.
};

struct RequestCounters {
  std::uint64_t requests = 0;  // SMPs and counter queries. Each retry counts.
  std::uint64_t sets = 0;
  std::uint64_t lft_gets = 0;
  std::uint64_t lft_sets = 0;          // Blocks that a switch has written.
  std::uint64_t outstanding = 0;       // Sent, and neither answered nor timed out.
  std::uint64_t peak_outstanding = 0;  // The most at one time.
  std::uint64_t drops = 0;             // Found a queue full.
  std::uint64_t retries = 0;           // Sent again by the kernel.
  std::uint64_t timeouts = 0;          // Reported to the program, after the last retry.
  std::uint64_t late_answers = 0;      // Dropped, since the request was no longer outstanding.
  std::uint64_t busy_answers = 0;
  std::uint64_t key_violations = 0;
};

struct NodeSettings {
  static constexpr std::size_t kMaxRewrites = 32;

  std::chrono::microseconds service_time = kDefaultServiceTime;
  int queue_length = kDefaultQueueLength;
  bool queues_in_transit = false;
  int loss_percent = 0;
  int busy_percent = 0;
  bool hides_extended_speeds = false;
  std::size_t rewrite_count = 0;
  std::array<AnswerRewrite, kMaxRewrites> rewrites{};
};

}  // namespace mapperd::test
