#include "tools/mapctl/prove/evidence.h"

#include <iomanip>
#include <sstream>
#include <type_traits>

namespace mapperd::prove {
namespace {

constexpr std::string_view kVersion = "evidence-1";

// Passes the fields of `value` to a Writer or a Reader. Hosts may run different releases, so any
// change to these lists needs a new kVersion.
template <typename Archive, typename T>
void Fields(Archive& archive, T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Bytes>) {
    for (auto& count : value.counts) archive(count);
  } else if constexpr (std::is_same_v<Plain, CounterSpan>) {
    archive(value.first, value.last);
  } else if constexpr (std::is_same_v<Plain, PortUse>) {
    archive(value.is_soft, value.sent, value.ip_bytes, value.ip_packets, value.ours, value.others);
  } else if constexpr (std::is_same_v<Plain, InterfaceUse>) {
    archive(value.network, value.sent);
  } else if constexpr (std::is_same_v<Plain, Evidence>) {
    archive(value.host, value.rank, value.ranks, value.began_late, value.own, value.own_before,
            value.shared, value.shared_before, value.ports, value.interfaces, value.notes,
            value.gaps);
  } else {
    archive(value.first, value.second);
  }
}

struct Writer {
  void operator()(const auto&... values) { (Put(values), ...); }

  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      out << std::quoted(value) << ' ';
    } else if constexpr (std::is_scalar_v<T>) {
      out << static_cast<std::uint64_t>(value) << ' ';
    } else if constexpr (requires { typename T::key_type; }) {
      Put(value.size());
      for (const auto& item : value) Put(item);
    } else {
      Fields(*this, value);
    }
  }

  std::ostringstream out;
};

struct Reader {
  void operator()(auto&... values) { (Get(values), ...); }

  template <typename T>
  void Get(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      in >> std::quoted(value);
    } else if constexpr (std::is_scalar_v<T>) {
      std::uint64_t number = 0;
      in >> number;
      if (std::is_same_v<T, Network> && number >= kNetworks.size()) in.setstate(std::ios::failbit);
      value = static_cast<T>(number);
    } else if constexpr (requires { typename T::mapped_type; }) {
      GetItems<std::pair<typename T::key_type, typename T::mapped_type>>(value);
    } else if constexpr (requires { typename T::key_type; }) {
      GetItems<typename T::key_type>(value);
    } else {
      Fields(*this, value);
    }
  }

  template <typename Item>
  void GetItems(auto& items) {
    std::size_t count = 0;
    for (Get(count); count > 0 && in; --count) {
      Item item{};
      Get(item);
      items.insert(std::move(item));
    }
  }

  std::istringstream in;
};

}  // namespace

Bytes& Bytes::operator+=(const Bytes& more) {
  for (const Network network : kNetworks) (*this)[network] += more[network];
  return *this;
}

std::string Encode(const Evidence& evidence) {
  Writer write;
  write(std::string(kVersion), evidence);
  return write.out.str() + "end";
}

absl::StatusOr<Evidence> Decode(std::string_view text) {
  Reader read{std::istringstream(std::string(text))};
  std::string version;
  read(version);
  if (version != kVersion) return absl::DataLossError("a report is from another release of mapctl");
  Evidence evidence;
  std::string end;
  read(evidence, end);
  if (end != "end" || (evidence.ranks != 0 && evidence.rank >= evidence.ranks)) {
    return absl::DataLossError("a report was damaged on its way");
  }
  return evidence;
}

}  // namespace mapperd::prove
