#include "mapperd/monitor/m_key_files.h"

#include "common/base/files.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr char kOpenSmCacheFolder[] = "/var/cache/opensm";
constexpr char kKeysFile[] = "guid2mkey";
constexpr char kNeighborsFile[] = "neighbors";
constexpr std::size_t kMaxKeyFileBytes = std::size_t{64} << 20;

}  // namespace

// Files that an earlier OpenSM left on this node must not override a key that the admin has given.
// Without such a key they can do no harm: a wrong key does what no key does.
MKeyFiles::MKeyFiles(const Settings& settings, StatusRegistry& registry)
    : registry_(registry),
      is_configured_(!settings.m_key_files.empty()),
      folder_(settings.m_key_files) {
  if (!is_configured_ && settings.m_key == MKey{}) folder_ = kOpenSmCacheFolder;
  if (!folder_.empty()) ReadIfChanged();
}

bool MKeyFiles::Reload() {
  if (folder_.empty()) return false;
  std::shared_ptr<const MKeys> keys = new_keys_.Take({}, Clock::now());
  std::ignore = reader_.Add([this] { ReadIfChanged(); });  // A reading that waits does as well.
  if (!keys || (keys->empty() && keys_->empty())) return false;
  keys_ = std::move(keys);
  return true;
}

void MKeyFiles::ReadIfChanged() {
  std::error_code ignored;  // Read() says what is wrong.
  const std::array versions = {std::filesystem::last_write_time(folder_ / kKeysFile, ignored),
                               std::filesystem::last_write_time(folder_ / kNeighborsFile, ignored)};
  if (versions == read_versions_) return;
  absl::StatusOr<MKeys> keys = Read();
  std::vector<std::string> notes;
  if (!keys.ok() && is_configured_) {
    notes.push_back(fmt::format("m_key_files: {}", std::string(keys.status().message())));
  }
  registry_.SetNotes(StatusRegistry::Topic::kMKeys, std::move(notes));
  if (!keys.ok()) return;
  read_versions_ = versions;
  new_keys_.Post([&](auto& mail) { mail = std::make_shared<const MKeys>(*std::move(keys)); });
}

absl::StatusOr<MKeys> MKeyFiles::Read() const {
  MKeys keys;
  ASSIGN_OR_RETURN(const std::string guid2mkey, ReadFile(folder_ / kKeysFile, kMaxKeyFileBytes));
  keys.SetKeys(guid2mkey);
  if (keys.empty()) return keys;
  ASSIGN_OR_RETURN(const std::string neighbors,
                   ReadFile(folder_ / kNeighborsFile, kMaxKeyFileBytes));
  keys.SetNeighbors(neighbors);
  return keys;
}

}  // namespace mapperd
