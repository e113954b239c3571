#include "libmapclient/module/assembler.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "common/mapfile/file_image.h"
#include "common/mapfile/reader/mapped_file.h"

namespace mapclient {

namespace mapfile = mapperd::mapfile;
namespace layout = mapperd::layout;

struct Assembler::Piece {
  static std::optional<Piece> Parse(std::string_view message) try {
    using protozero::pbf_wire_type;
    using protozero::tag_and_type;
    Piece piece;
    protozero::pbf_reader reader(message.data(), message.size());
    const auto bytes = [&] {
      const protozero::data_view view = reader.get_view();
      return std::string_view(view.data(), view.size());
    };
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case tag_and_type(1, pbf_wire_type::length_delimited):
          piece.root = bytes();
          break;
        case tag_and_type(2, pbf_wire_type::varint):
          piece.no_map = reader.get_uint64() != 0;
          break;
        case tag_and_type(3, pbf_wire_type::length_delimited):
          piece.kind = bytes();
          break;
        case tag_and_type(4, pbf_wire_type::varint):
          piece.kept = reader.get_uint64();
          break;
        case tag_and_type(5, pbf_wire_type::length_delimited):
          piece.data = bytes();
          break;
        default:
          reader.skip();
      }
    }
    return piece;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }

  std::string_view root;
  bool no_map = false;
  std::string_view kind;
  std::uint64_t kept = 0;
  std::string_view data;
};

std::string Assembler::Restart() {
  has_reply_ = false;
  missing_.clear();
  partial_.reset();
  std::string request;
  protozero::pbf_writer writer(request);
  for (const auto& [kind, file] : held_) {
    protozero::pbf_writer entry(writer, 1);
    entry.add_string(1, kind.data());
    entry.add_bytes(2, std::string(layout::BytesOf(file.listed.digest)));
  }
  return request;
}

mapc_status Assembler::Add(std::string_view message, std::shared_ptr<const FetchedMap>& map) {
  const std::optional<Piece> piece = Piece::Parse(message);
  if (!piece) return MAPC_ERR_DAMAGED;
  if (piece->no_map) return std::exchange(has_reply_, true) ? MAPC_ERR_DAMAGED : MAPC_ERR_NO_MAP;
  if (piece->root.empty() && piece->kind.empty()) return MAPC_OK;  // A piece from a later release.
  has_reply_ = true;
  const mapc_status status = piece->root.empty() ? Continue(*piece) : Begin(piece->root);
  if (status == MAPC_OK && missing_.empty()) map = std::make_shared<FetchedMap>(root_, held_);
  return status;
}

mapc_status Assembler::Begin(std::string_view root) {
  layout::MappedFile file;
  const layout::Opened opened = file.View(root);
  if (opened == layout::Opened::kNewer) return MAPC_ERR_VERSION;
  const std::uint64_t count = file.Count(layout::Kind::kFiles);
  if (opened != layout::Opened::kOk || root.size() > kMaxRootBytes || count > mapfile::kMaxFiles) {
    return MAPC_ERR_DAMAGED;
  }
  root_ = root;
  missing_.clear();
  partial_.reset();
  std::set<layout::FileKind> kinds;
  std::uint64_t bytes = 0;
  for (std::uint64_t index = 0; index < count; ++index) {
    const auto listed = file.Read<layout::File>(layout::Kind::kFiles, index);
    if (!listed || !layout::IsWord(listed->kind) || !kinds.insert(listed->kind).second ||
        listed->size > mapfile::kMaxFileBytes) {
      return MAPC_ERR_DAMAGED;
    }
    bytes += listed->size;
    const auto held = held_.find(listed->kind);
    if (held == held_.end() || held->second.listed != *listed) missing_.push_back(*listed);
  }
  std::erase_if(held_, [&](const auto& held) { return !kinds.contains(held.first); });
  return bytes > kMaxMapBytes ? MAPC_ERR_DAMAGED : MAPC_OK;
}

mapc_status Assembler::Continue(const Piece& piece) {
  if (missing_.empty() || piece.kind != missing_.front().kind.data()) return MAPC_ERR_DAMAGED;
  const layout::File listed = missing_.front();
  if (!partial_) {
    // Unlike heap memory, these pages return to the system when the last snapshot closes.
    auto pages = mapfile::MapPages(listed.size, mapfile::Fill::kSome);
    if (!pages.ok()) return MAPC_ERR_SYSTEM;
    partial_ = *std::move(pages);
    filled_ = 0;
  }
  const std::uint64_t room = listed.size - filled_;
  if (piece.kept > room || piece.data.size() > room - piece.kept) return MAPC_ERR_DAMAGED;
  if (piece.kept > 0) {
    const auto old = held_.find(listed.kind);
    if (old == held_.end() || filled_ + piece.kept > old->second.listed.size)
      return MAPC_ERR_DAMAGED;
    std::copy_n(old->second.bytes.get() + filled_, piece.kept, partial_.get() + filled_);
  }
  std::ranges::copy(piece.data, partial_.get() + filled_ + piece.kept);
  filled_ += piece.kept + piece.data.size();
  if (filled_ < listed.size) return MAPC_OK;
  if (mapfile::Sha256({partial_.get(), listed.size}) != listed.digest) {
    // Stop reusing the old file, since the daemon's copy of it may be what is damaged.
    held_.erase(listed.kind);
    return MAPC_ERR_DAMAGED;
  }
  held_[listed.kind] = {listed, std::exchange(partial_, nullptr)};
  missing_.erase(missing_.begin());
  return MAPC_OK;
}

}  // namespace mapclient
