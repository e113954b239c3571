// libmapclient for C++17 and later. Handles close themselves, and functions return a Result instead
// of filling an output parameter.
//
//   const mapclient::Snapshot map = mapclient::Snapshot::Open().value();
//   if (const auto host = map.FindName("node7")) std::cout << map.Port(*host).value().lid;
//
// Each method wraps the C function of the same name: Snapshot::FindName calls
// mapc_snapshot_find_name, for example. mapclient.h gives each function's errors, cost and rules
// for threads. Only Result::value() throws mapclient::Error. Whatever allocates may throw
// std::bad_alloc.
#ifndef MAPCLIENT_HPP
#define MAPCLIENT_HPP

#include <chrono>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "mapclient.h"

namespace mapclient {

// Thrown by Result::value() when there is no value.
class Error : public std::runtime_error {
 public:
  explicit Error(mapc_status status) : runtime_error(mapc_status_text(status)), status_(status) {}
  mapc_status status() const { return status_; }

 private:
  mapc_status status_;
};

// Either a value, or the status that says why there is none. It converts to true if it has a value.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(mapc_status status, T value) : status_(status), value_(std::move(value)) {}

  mapc_status status() const { return status_; }
  explicit operator bool() const { return status_ == MAPC_OK; }
  // Use * and -> only if there is a value.
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }
  // Returns the value, or throws Error if there is none.
  const T& value() const& { return *this ? value_ : throw Error(status_); }
  T value() && { return *this ? std::move(value_) : throw Error(status_); }

 private:
  mapc_status status_;
  T value_;
};

// A host's index, and the index of a port within that host.
struct HostPort {
  std::uint32_t host = MAPC_NONE;
  std::uint32_t port = MAPC_NONE;
};

// Copies share one mapc_snapshot, which is closed when the last copy is destroyed. The strings in
// results are valid until then. On a default-constructed Snapshot, every look-up returns
// MAPC_ERR_INVALID.
class Snapshot {
 public:
  Snapshot() = default;
  explicit Snapshot(mapc_snapshot* owned) : handle_(owned, mapc_snapshot_close) {}
  const mapc_snapshot* get() const { return handle_.get(); }

  static Result<Snapshot> Open(const char* run_dir = nullptr) {
    mapc_snapshot* opened = nullptr;
    const mapc_status status = mapc_snapshot_open(run_dir, &opened);
    return {status, Snapshot(opened)};
  }
  static Result<Snapshot> OpenRemote(const char* address, const char* credential,
                                     std::chrono::milliseconds timeout) {
    mapc_snapshot* opened = nullptr;
    const mapc_status status =
        mapc_snapshot_open_remote(address, credential, static_cast<int>(timeout.count()), &opened);
    return {status, Snapshot(opened)};
  }

  Result<mapc_info> Info() const { return Filled<mapc_info>(mapc_snapshot_info); }
  Result<mapc_host> Host(std::uint32_t host) const {
    return Filled<mapc_host>(mapc_snapshot_host, host);
  }
  Result<mapc_port> Port(std::uint32_t host, std::uint32_t index = 0) const {
    return Filled<mapc_port>(mapc_snapshot_port, host, index);
  }
  Result<mapc_address> Address(std::uint32_t host, std::uint32_t index) const {
    return Filled<mapc_address>(mapc_snapshot_address, host, index);
  }
  Result<std::uint16_t> PKey(std::uint64_t port_guid, std::uint32_t index) const {
    return Stored<std::uint16_t>(mapc_snapshot_pkey, port_guid, index);
  }

  Result<std::uint32_t> Self() const { return Stored<std::uint32_t>(mapc_snapshot_self); }
  Result<std::uint32_t> FindName(const std::string& name) const {
    return Stored<std::uint32_t>(mapc_snapshot_find_name, name.c_str());
  }
  Result<HostPort> FindGuid(std::uint64_t guid) const {
    return Located(mapc_snapshot_find_guid, guid);
  }
  Result<HostPort> FindLid(std::uint16_t lid) const { return Located(mapc_snapshot_find_lid, lid); }
  Result<HostPort> FindGid(const std::uint8_t* gid) const {
    return Located(mapc_snapshot_find_gid, gid);
  }
  Result<HostPort> FindAddress(const std::string& address) const {
    return Located(mapc_snapshot_find_address, address.c_str());
  }

  Result<std::uint32_t> Hops(std::uint64_t src, std::uint64_t dst) const {
    return Stored<std::uint32_t>(mapc_snapshot_hops, src, dst);
  }
  Result<mapc_path> Path(std::uint64_t src, std::uint64_t dst, std::uint32_t offset = 0,
                         std::uint16_t pkey = 0) const {
    return Filled<mapc_path>(mapc_snapshot_path, src, dst, offset, pkey);
  }
  Result<std::uint32_t> Distance(std::uint32_t from, std::uint32_t to) const {
    return Stored<std::uint32_t>(mapc_snapshot_distance, from, to);
  }
  Result<std::uint32_t> RailPeer(std::uint64_t port_guid, std::uint32_t peer) const {
    return Stored<std::uint32_t>(mapc_snapshot_rail_peer, port_guid, peer);
  }
  Result<std::vector<mapc_place>> Places(const std::vector<std::string>& names) const {
    std::vector<const char*> texts;
    texts.reserve(names.size());
    for (const std::string& name : names) texts.push_back(name.c_str());
    std::vector<mapc_place> places(names.size());
    const mapc_status status =
        mapc_snapshot_places(get(), texts.data(), texts.size(), places.data(), sizeof(mapc_place));
    return {status, std::move(places)};
  }

  // If `from` is null, the call chooses among all hosts.
  Result<std::vector<std::uint32_t>> Pick(std::size_t count, const std::vector<std::uint32_t>& near,
                                          const std::vector<std::uint32_t>* from = nullptr) const {
    // An empty vector's data() may be null, which would mean every host.
    const std::uint32_t none = 0;
    const std::uint32_t* first = !from ? nullptr : from->empty() ? &none : from->data();
    std::vector<std::uint32_t> picked(count);
    const mapc_status status =
        mapc_snapshot_pick(get(), near.data(), near.size(), first, from ? from->size() : 0, count,
                           picked.data(), nullptr);
    return {status, std::move(picked)};
  }

 private:
  template <typename T, typename Function, typename... Arguments>
  Result<T> Filled(Function function, Arguments... arguments) const {
    T value{};
    const mapc_status status = function(get(), arguments..., &value, sizeof(value));
    return {status, value};
  }
  template <typename T, typename Function, typename... Arguments>
  Result<T> Stored(Function function, Arguments... arguments) const {
    T value{};
    const mapc_status status = function(get(), arguments..., &value);
    return {status, value};
  }
  template <typename Function, typename Key>
  Result<HostPort> Located(Function function, Key key) const {
    HostPort found;
    const mapc_status status = function(get(), key, &found.host, &found.port);
    return {status, found};
  }

  std::shared_ptr<mapc_snapshot> handle_;
};

// Returns the run folder of each local subnet, as mapc_subnets_open lists them.
inline Result<std::vector<std::string>> Subnets(const char* run_dir = nullptr) {
  mapc_subnets* opened = nullptr;
  const mapc_status status = mapc_subnets_open(run_dir, &opened);
  const std::unique_ptr<mapc_subnets, void (*)(mapc_subnets*)> owner(opened, mapc_subnets_close);
  std::vector<std::string> run_dirs;
  for (std::uint32_t i = 0; mapc_subnets_run_dir(opened, i) != nullptr; ++i) {
    run_dirs.emplace_back(mapc_subnets_run_dir(opened, i));
  }
  return {status, std::move(run_dirs)};
}

// Copies share one mapc_watch, which is closed when the last copy is destroyed.
class Watch {
 public:
  static Result<Watch> Open(const char* run_dir = nullptr, const Snapshot& seen = {}) {
    mapc_watch* opened = nullptr;
    const mapc_status status = mapc_watch_open(run_dir, seen.get(), &opened);
    return {status, Watch(opened)};
  }
  static Result<Watch> OpenRemote(const char* address, const char* credential,
                                  const Snapshot& seen = {}) {
    mapc_watch* opened = nullptr;
    const mapc_status status = mapc_watch_open_remote(address, credential, seen.get(), &opened);
    return {status, Watch(opened)};
  }

  int fd() const { return mapc_watch_fd(handle_.get()); }
  Result<Snapshot> Next(std::chrono::milliseconds timeout) const {
    mapc_snapshot* next = nullptr;
    const mapc_status status =
        mapc_watch_next(handle_.get(), static_cast<int>(timeout.count()), &next);
    return {status, Snapshot(next)};
  }

 private:
  explicit Watch(mapc_watch* owned) : handle_(owned, mapc_watch_close) {}

  std::shared_ptr<mapc_watch> handle_;
};

}  // namespace mapclient

#endif  // MAPCLIENT_HPP
