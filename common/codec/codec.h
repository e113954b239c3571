// Encodes maps, deltas between maps and epoch records as bytes that are compressed, checksummed and
// versioned. Equal inputs give equal bytes. Any thread may call these functions. docs/formats.md
// gives the layout and the limits.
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

// No encoding of a map within the format's limits is longer than this.
inline constexpr std::size_t kMaxEncodedBytes = std::size_t{2} << 30;

// The bytes start with a magic number and a format version. In a file, they are a saved map.
std::string EncodeMap(const Map& map);

// Safe on any bytes. In the result, the two ends of each cable name each other, the routes are
// aligned with the fabric, and a column of Routing::homes that equals the same column of the routes
// shares its pointer. An error's message is written to follow "FILE: ".
//   DataLoss       the bytes are truncated, damaged or inconsistent
//   Unimplemented  they have a newer format version
//   OutOfRange     the map exceeds a size limit
absl::StatusOr<Map> DecodeMap(std::string_view bytes);

// Whether `bytes` start like a saved map, even a truncated, damaged or newer one. Text never does.
bool IsSavedMap(std::string_view bytes);

// Encodes the change from `from` to `to`. A column that both maps share costs no time or space.
std::string EncodeDelta(const Map& from, const Map& to);

// The result shares its unchanged columns with `from`. Fails as DecodeMap does, or with
// FailedPrecondition if the delta was made from another map.
absl::StatusOr<Map> ApplyDelta(const Map& from, std::string_view bytes);

// Like EncodeMap() and EncodeDelta(), but they fail if the bytes could not be decoded again. The
// check is cheap. Use them when the bytes will be the only copy of the map.
absl::StatusOr<std::string> CheckAndEncodeMap(const Map& map);
absl::StatusOr<std::string> CheckAndEncodeDelta(const Map& from, const Map& to);

// A delta with no header and no compression, so that two deltas from one map differ only where
// their maps do. A bare delta has no checksum, so the caller must protect it from damage. It has no
// version either. Store it with the encoded map that it was made from, and use that map's format
// version.
struct BareDelta {
  std::string nodes;  // Everything but the LFT entries.
  std::string columns;
};
absl::StatusOr<BareDelta> CheckAndEncodeBareDelta(const Map& from, const Map& to);
absl::StatusOr<Map> ApplyBareDelta(const Map& from, std::string_view nodes,
                                   std::string_view columns);

// The message holds UTF-8, so all text is made Printable(). It has no field for `install_state`:
// FromProto() infers the state from the steps "install" and "activate".
void ToProto(const EpochRecord& record, v1::EpochRecord* message);
EpochRecord FromProto(const v1::EpochRecord& message);
// Preserves `install_state`, which is stored only as the steps "install" and "activate". If the
// record lacks the step that its state implies, that step is added with a duration of zero.
std::string EncodeRecord(const EpochRecord& record);
absl::StatusOr<EpochRecord> DecodeRecord(std::string_view bytes);

}  // namespace mapperd
