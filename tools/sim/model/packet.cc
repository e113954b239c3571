#include "tools/sim/model/packet.h"

#include <endian.h>

#include <algorithm>
#include <cerrno>

namespace mapperd::test {
namespace {

constexpr int kTimeoutShift = 11;
constexpr int kRetriesShift = 4;
constexpr std::uint32_t kCancelsBit = 1U << 3;
constexpr std::uint32_t kProgramMask = 0x7;
constexpr std::int64_t kMaxTimeoutMs = (1 << (32 - kTimeoutShift)) - 1;
constexpr int kMaxRetries = 127;

}  // namespace

std::uint64_t ReadField(std::span<const std::uint8_t> bytes, BitField field) {
  std::uint64_t value = 0;
  for (int at = field.offset, end = at + field.length; at < end;) {
    const int width = std::min(8 - at % 8, end - at);
    value = value << width | (bytes[at / 8] >> (8 - at % 8 - width) & ((1U << width) - 1));
    at += width;
  }
  return value;
}

void WriteField(std::span<std::uint8_t> bytes, BitField field, std::uint64_t value) {
  for (int at = field.offset, end = at + field.length; at < end;) {
    const int width = std::min(8 - at % 8, end - at);
    const int shift = 8 - at % 8 - width;
    const unsigned mask = ((1U << width) - 1) << shift;
    std::uint8_t& byte = bytes[at / 8];
    at += width;
    byte = (byte & ~mask) | (value >> (end - at) << shift & mask);
  }
}

Packet SmpAlong(const Packet& packet, std::uint8_t method, std::uint16_t attribute,
                std::uint32_t modifier) {
  Packet smp = packet;
  if (!packet.IsSmp()) {
    smp.mad[1] = kLidRoutedClass;
    smp.mad[2] = 1;  // The class's version.
  }
  smp.mad[3] = method;
  WriteField(smp.mad, Packet::kAttribute, attribute);
  WriteField(smp.mad, Packet::kModifier, modifier);
  std::ranges::fill(smp.data(), 0);
  return smp;
}

Packet TimedOut(Packet request) {
  request.from_lid = request.to_lid;
  request.from_queue_pair = request.to_queue_pair;
  request.outcome = htobe32(ETIMEDOUT);
  return request;
}

std::uint32_t EncodeSendOptions(const SendOptions& options) {
  // To umad_send, a negative timeout is endless.
  const std::int64_t timeout = options.timeout.count();
  const std::uint32_t milliseconds = timeout < 0 ? kMaxTimeoutMs : std::min(timeout, kMaxTimeoutMs);
  return milliseconds << kTimeoutShift |
         std::clamp(options.retries, 0, kMaxRetries) << kRetriesShift |
         (options.cancels ? kCancelsBit : 0) | (static_cast<std::uint32_t>(options.program) + 1);
}

SendOptions DecodeSendOptions(std::uint32_t word) {
  if ((word & kProgramMask) == 0) return {};
  return {.program = static_cast<Program>((word & kProgramMask) - 1),
          .timeout = std::chrono::milliseconds(word >> kTimeoutShift),
          .retries = static_cast<int>(word >> kRetriesShift & kMaxRetries),
          .cancels = (word & kCancelsBit) != 0};
}

}  // namespace mapperd::test
