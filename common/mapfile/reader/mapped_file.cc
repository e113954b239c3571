#include "common/mapfile/reader/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/base/descriptor.h"

namespace mapperd::layout {

MappedFile::~MappedFile() {
  if (mapped_) munmap(const_cast<char*>(data_), size_);
}

Opened MappedFile::Open(const char* path) {
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return errno == ENOENT ? Opened::kMissing : Opened::kSystemError;
  struct stat info{};
  if (fstat(file.get(), &info) != 0) return Opened::kSystemError;
  size_ = info.st_size;
  if (!S_ISREG(info.st_mode) || size_ == 0) return Opened::kDamaged;
  void* mapping = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED) return Opened::kSystemError;
  data_ = static_cast<const char*>(mapping);
  mapped_ = true;
  return ReadSections();
}

Opened MappedFile::View(std::string_view bytes) {
  data_ = bytes.data();
  size_ = bytes.size();
  return ReadSections();
}

Opened MappedFile::ReadSections() {
  Header header;
  if (size_ < sizeof(header)) return Opened::kDamaged;
  std::memcpy(&header, data_, sizeof(header));
  if (header.magic != kMagic) return Opened::kDamaged;
  if (header.major_version > kMajorVersion) return Opened::kNewer;
  std::memcpy(&trailer_, data_ + size_ - sizeof(trailer_), sizeof(trailer_));
  const std::uint64_t data_bytes = trailer_.data_bytes;
  const std::uint64_t blocks = (data_bytes + kBlockBytes - 1) / kBlockBytes;
  const std::uint64_t list_bytes = sizeof(header) + header.sections * sizeof(Section);
  if (data_bytes > size_ || list_bytes > data_bytes ||
      data_bytes + blocks * sizeof(std::uint64_t) + sizeof(trailer_) != size_) {
    return Opened::kDamaged;
  }
  verified_ = std::vector<std::atomic<bool>>(blocks);
  if (!Verify(0, list_bytes)) return Opened::kDamaged;

  for (std::size_t at = sizeof(header); at < list_bytes; at += sizeof(Section)) {
    Section listed;
    std::memcpy(&listed, data_ + at, sizeof(listed));
    if (listed.kind >= Kind::kKnown || listed.version != kSectionVersion) continue;
    if (listed.stride == 0 || listed.offset > data_bytes ||
        listed.count > (data_bytes - listed.offset) / listed.stride) {
      return Opened::kDamaged;
    }
    sections_[static_cast<std::size_t>(listed.kind)] = listed;
  }
  return Opened::kOk;
}

bool MappedFile::VerifyBlock(std::uint64_t block) const {
  std::uint64_t expected = 0;
  std::memcpy(&expected, data_ + trailer_.data_bytes + block * sizeof(expected), sizeof(expected));
  const std::string_view data(data_, trailer_.data_bytes);
  if (Checksum(data.substr(block * kBlockBytes, kBlockBytes)) != expected) return false;
  verified_[block].store(true, std::memory_order_relaxed);
  return true;
}

std::optional<std::string_view> MappedFile::Read(Text text) const {
  const Section& all = section(Kind::kText);
  const std::uint64_t offset = all.offset + text.offset;
  if (std::uint64_t{text.offset} + text.size >= all.count ||
      !Verify(offset, std::uint64_t{text.size} + 1) || data_[offset + text.size] != '\0') {
    return std::nullopt;
  }
  return std::string_view(data_ + offset, text.size);
}

std::optional<std::string_view> MappedFile::Bytes(Kind kind) const {
  const Section& array = section(kind);
  const std::uint64_t size = array.count * array.stride;
  if (size > 0 && !Verify(array.offset, size)) return std::nullopt;
  return std::string_view(data_ + array.offset, size);
}

Found FindPort(const MappedFile& hosts, std::uint64_t guid, FoundPort& found) {
  return Probe(hosts, Kind::kPortsByGuid, HashGuid(guid), [&](std::uint32_t index) {
    const auto port = hosts.Read<Port>(Kind::kPorts, index);
    if (!port) return Found::kDamaged;
    found = {*port, index};
    return port->guid == guid ? Found::kYes : Found::kNo;
  });
}

}  // namespace mapperd::layout
