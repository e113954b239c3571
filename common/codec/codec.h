// Maps and their differences as bytes: compressed, checksummed and versioned. Equal inputs give
// equal bytes. Safe on any thread. docs/formats.md has the layout and the limits.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/fabric/map.h"
#include "core/util/printable.h"

namespace mapperd {

namespace v1 {
class EpochRecord;
}

// No encoding within the limits is longer.
inline constexpr std::size_t kMaxEncodedBytes = std::size_t{2} << 30;

// The bytes start with a magic and a format version: written to a file, they are a saved map.
std::string EncodeMap(const Map& map);

// Accepts any bytes. The fabric's cables name each other, the routes are aligned with it, and a
// home that equals its route is the same pointer. A message reads well after "FILE: ".
//   DataLoss       cut short, damaged or inconsistent
//   Unimplemented  a newer format version
//   OutOfRange     past a size limit
absl::StatusOr<Map> DecodeMap(std::string_view bytes);

// Whether `bytes` start as a saved map does, even a cut, damaged or newer one. No text does.
bool IsSavedMap(std::string_view bytes);

// What turns `from` into `to`. Columns that they share cost nothing.
std::string EncodeDelta(const Map& from, const Map& to);

// The result shares its unchanged columns with `from`. Fails as DecodeMap does, or with
// FailedPrecondition if the delta was made from another map.
absl::StatusOr<Map> ApplyDelta(const Map& from, std::string_view bytes);

// As above, for bytes that will be the only copy: they fail where decoding would, at little cost.
absl::StatusOr<std::string> CheckAndEncodeMap(const Map& map);
absl::StatusOr<std::string> CheckAndEncodeDelta(const Map& from, const Map& to);

// A delta with no header and no compression, so that two from one map differ only where their maps
// do. The caller keeps it whole, and beside an encoding of `from`, whose version it shares.
struct BareDelta {
  std::string nodes;  // With all else that is not entries.
  std::string columns;
};
absl::StatusOr<BareDelta> CheckAndEncodeBareDelta(const Map& from, const Map& to);
absl::StatusOr<Map> ApplyBareDelta(const Map& from, std::string_view nodes,
                                   std::string_view columns);

// The message holds UTF-8, so all text is made Printable(). It has no field for `install_state`:
// FromProto() infers the state from the steps "install" and "activate".
void ToProto(const EpochRecord& record, v1::EpochRecord* message);
EpochRecord FromProto(const v1::EpochRecord& message);
// Keeps `install_state` even if the step that shows it was not timed, by adding that step with a
// duration of zero.
std::string EncodeRecord(const EpochRecord& record);
absl::StatusOr<EpochRecord> DecodeRecord(std::string_view bytes);

}  // namespace mapperd
