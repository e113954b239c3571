// A management datagram (MAD) as it travels between ibsim and its clients.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "tools/sim/model/settings.h"

namespace mapperd::test {

// A field's position in bits, as the specification's tables give it.
struct BitField {
  int offset = 0;
  int length = 0;
};
std::uint64_t ReadField(std::span<const std::uint8_t> bytes, BitField field);
void WriteField(std::span<std::uint8_t> bytes, BitField field, std::uint64_t value);

inline constexpr std::uint8_t kLidRoutedClass = 0x01;
inline constexpr std::uint8_t kSaClass = 0x03;
inline constexpr std::uint8_t kPerformanceClass = 0x04;
inline constexpr std::uint8_t kDirectedRouteClass = 0x81;

inline constexpr std::uint8_t kGetMethod = 0x01;
inline constexpr std::uint8_t kSetMethod = 0x02;
inline constexpr std::uint8_t kTrapMethod = 0x05;
inline constexpr std::uint8_t kReportMethod = 0x06;
inline constexpr std::uint8_t kTrapRepressMethod = 0x07;
inline constexpr std::uint8_t kResponseBit = 0x80;

inline constexpr std::uint16_t kBusyStatus = 0x01;
inline constexpr std::uint16_t kUnsupportedStatus = 0x0c;
inline constexpr std::uint16_t kInvalidValueStatus = 0x1c;

// The layout is ibsim's. Numbers are in network byte order, and a LID fills a word's first half.
struct Packet {
  std::uint32_t to_lid = 0;
  std::uint32_t from_lid = 0;
  std::uint32_t to_queue_pair = 0;
  std::uint32_t from_queue_pair = 0;
  // Towards a program: an errno, if the packet is a request of its own that failed. From a program:
  // its encoded SendOptions.
  std::uint32_t outcome = 0;
  std::uint64_t length = 0;
  std::array<std::uint8_t, 256> mad{};

  std::uint8_t management_class() const { return mad[1]; }
  std::uint8_t method() const { return mad[3]; }
  int hop_count() const { return mad[kHopCountByte]; }
  std::uint16_t attribute() const { return ReadField(mad, kAttribute); }
  std::uint32_t modifier() const { return ReadField(mad, kModifier); }
  std::uint64_t m_key() const { return ReadField(mad, kMKey); }
  std::uint16_t status() const { return ReadField(mad, kStatus); }
  // The sender's half of the transaction id. The other half is the kernel's, or here ibsim's.
  std::uint32_t transaction() const { return ReadField(mad, kTransaction); }
  std::span<std::uint8_t> data() { return std::span(mad).subspan(64, 64); }
  std::span<const std::uint8_t> data() const { return std::span(mad).subspan(64, 64); }

  bool IsDirected() const { return management_class() == kDirectedRouteClass; }
  bool IsSmp() const { return IsDirected() || management_class() == kLidRoutedClass; }
  bool IsResponse() const { return method() >= kResponseBit || method() == kTrapRepressMethod; }

  static constexpr BitField kStatus{33, 15};
  static constexpr BitField kTransaction{96, 32};
  static constexpr BitField kAttribute{128, 16};
  static constexpr BitField kModifier{160, 32};
  static constexpr BitField kMKey{192, 64};
  static constexpr std::size_t kHopCountByte = 7;
  static constexpr std::size_t kPathStart = 129;  // The byte of a directed route's first exit port.
};

// An SMP with no data that takes the same way as `packet`, and has its transaction id.
Packet SmpAlong(const Packet& packet, std::uint8_t method, std::uint16_t attribute,
                std::uint32_t modifier = 0);
// What the kernel hands back when `request` has timed out.
Packet TimedOut(Packet request);

// What a program gave to umad_send besides the MAD, which ibsim's protocol has no place for.
struct SendOptions {
  Program program = Program::kInstrument;
  std::chrono::milliseconds timeout{};  // For each try. Zero if no answer is expected.
  int retries = 0;
  // The packet is not to be sent. It cancels the program's outstanding requests of its class.
  bool cancels = false;

  friend bool operator==(const SendOptions&, const SendOptions&) = default;
};
// A timeout is cut to about half an hour, and the retries to 127. Zero decodes as the default.
std::uint32_t EncodeSendOptions(const SendOptions& options);
SendOptions DecodeSendOptions(std::uint32_t word);

}  // namespace mapperd::test
