// The variables that put a job on the fabric.
#include <gmock/gmock.h>

#include "common/base/files.h"
#include "core/fabric/generate.h"
#include "mapclient_settings.h"
#include "tests/unit/mapclient/own_map.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;
using Variables = std::map<std::string, std::string>;

constexpr char kInclude[] = "OMPI_MCA_btl_tcp_if_include";

class JobSettingsTest : public testing::Test {
 protected:
  JobSettingsTest() {
    const Guid leaf = builder_.AddSwitch("leaf", 8);
    adapter_ = builder_.AddHost("apple", 2);
    builder_.Connect(adapter_, leaf);
    builder_.Connect(adapter_, leaf);
    builder_.Connect(builder_.AddHost("pear"), leaf);
    Write("openmpi-mca-params.conf", "");
  }

  Guid PortGuid(int number) const { return Guid{Raw(adapter_) + number}; }
  void Write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((scratch_ / name).parent_path());
    ASSERT_OK(ReplaceFile(scratch_ / name, text));
  }
  // A host that reports only its first port.
  void Publish(const std::string& folder, const std::string& device, const std::string& interface,
               const std::string& address = "10.1.2.3/20") const {
    PublishAs(
        scratch_ / folder, builder_.Build(),
        {.name = "apple",
         .ports = {{PortGuid(1), device, PortNum{1}}},
         .interfaces = {{"eth0", Guid{}, {"10.0.0.1/8"}}, {interface, PortGuid(1), {address}}}});
  }

  // The environment after the changes.
  Variables Applied(const std::string& folder, Variables variables = {}) {
    std::vector<std::string> entries = {"HOME=" + scratch_.path().string(),
                                        "OPAL_SYSCONFDIR=" + scratch_.path().string()};
    for (const auto& [name, value] : variables) entries.emplace_back(name + '=') += value;
    std::vector<const char*> list(entries.size() + 1);
    std::ranges::transform(entries, list.begin(), [](const auto& entry) { return entry.c_str(); });
    mapc_settings* settings = nullptr;
    EXPECT_EQ(mapc_settings_open((scratch_ / folder).c_str(), list.data(), &settings), MAPC_OK);
    for (std::uint32_t i = 0; const char* name = mapc_settings_name(settings, i); ++i) {
      variables.erase(name);
      if (const char* value = mapc_settings_value(settings, i)) variables[name] = value;
    }
    transport_ = mapc_settings_transport(settings);
    text_ = mapc_settings_text(settings);
    mapc_settings_close(settings);
    return variables;
  }

  ScratchDir scratch_;
  FabricBuilder builder_;
  Guid adapter_{};
  mapc_transport transport_{};
  std::string text_;
};

TEST_F(JobSettingsTest, ChoosesVerbsOverIpoibAndLiftsADistributionsBanOnUcx) {
  Publish("run", "mlx5_3", "ib0");
  EXPECT_THAT(Applied("run"), Not(Contains(Key("OMPI_MCA_pml"))));
  Write("openmpi-mca-params.conf", "# pml = ob1\r\nbtl = ^uct,openib\r\npml = ^ucx,cm\r\n");
  Variables set = Applied("run");
  EXPECT_EQ(set.erase("OMPI_MAPPERD_SET"), 1);
  EXPECT_EQ(set, (Variables{{"FI_SOCKETS_IFACE", "ib0"},
                            {"FI_TCP_IFACE", "ib0"},
                            {"FI_VERBS_DEVICE_NAME", "mlx5_3"},
                            {"NCCL_IB_HCA", "=mlx5_3:1"},
                            {"NCCL_SOCKET_IFNAME", "=ib0"},
                            {kInclude, "10.1.0.0/20"},
                            {"OMPI_MCA_pml", "^cm"},
                            {MAPC_NETWORKS_VARIABLE, "10.1.0.0/20"},
                            {"UCX_NET_DEVICES", "mlx5_3:1"}}));
  EXPECT_EQ(transport_, MAPC_TRANSPORT_VERBS);
  EXPECT_THAT(Applied("run", {{"OMPI_MCA_btl", "tcp,self"}}), Not(Contains(Key("OMPI_MCA_pml"))));
}

TEST_F(JobSettingsTest, JoinsTheSubnetsAndSkipsAPortThatIsNotActive) {
  builder_.node(adapter_).ports[2].state = PortState::kInit;
  PublishAs(scratch_ / "run", builder_.Build(),
            {.name = "apple",
             .ports = {{PortGuid(1), "mlx5_2", PortNum{1}}, {PortGuid(2), "mlx5_2", PortNum{2}}},
             .interfaces = {{"ib0", PortGuid(1), {"10.3.0.1/16", "fd00::1/64"}},
                            {"ib1", PortGuid(2), {"10.1.0.1/16"}}}});
  Publish("run-b", "mlx5_0", "ib2", "10.2.0.1/16");
  EXPECT_THAT(Applied("run"), IsSupersetOf(Variables{{"UCX_NET_DEVICES", "mlx5_0:1,mlx5_2:1"},
                                                     {"FI_VERBS_DEVICE_NAME", "mlx5_"},
                                                     {"FI_TCP_IFACE", "ib2"},
                                                     {kInclude, "10.2.0.0/16,10.3.0.0/16"}}));
}

TEST_F(JobSettingsTest, ReplacesWhatAnotherHostSetButNotWhatTheUserChangedSince) {
  Publish("first", "mlx5_0", "ib0");
  Publish("second", "", "ibp5s0");
  Variables forwarded = Applied("first");
  EXPECT_EQ(Applied("first", forwarded), forwarded);
  EXPECT_EQ(Applied("second", forwarded), Applied("second"));
  EXPECT_THAT(Applied("second"), Contains(Pair("UCX_NET_DEVICES", "ibp5s0")));
  EXPECT_EQ(transport_, MAPC_TRANSPORT_IP);

  forwarded["UCX_NET_DEVICES"] = "mlx5_9:1";
  forwarded["OMPI_MCA_btl_tcp_if_exclude"] = "lo";
  const Variables second = Applied("second", forwarded);
  EXPECT_THAT(second, Contains(Pair("UCX_NET_DEVICES", "mlx5_9:1")));
  EXPECT_THAT(second, Not(Contains(Key(kInclude))));
  forwarded.erase(MAPC_NETWORKS_VARIABLE);
  EXPECT_EQ(Applied("nowhere", forwarded),
            (Variables{{"UCX_NET_DEVICES", "mlx5_9:1"}, {"OMPI_MCA_btl_tcp_if_exclude", "lo"}}));
}

TEST_F(JobSettingsTest, SetsNothingThatConflictsWithTheUsers) {
  Publish("run", "mlx5_0", "ib0");
  Write("tune", "-x A=b --mca btl_tcp_if_exclude lo\n");
  const struct {
    const char *name, *value, *unset;
  } rows[] = {{"OMPI_MCA_btl_tcp_if_exclude", "lo", kInclude},
              {"FI_VERBS_IFACE", "ib1", "FI_VERBS_DEVICE_NAME"},
              {"UCX_TLS", "tcp,sm", "UCX_NET_DEVICES"},
              {"UCX_TLS", "^ib", "UCX_NET_DEVICES"},
              {MAPC_KEEP_VARIABLE, "A,NCCL_IB_HCA", "NCCL_IB_HCA"}};
  for (const auto& row : rows) {
    EXPECT_THAT(Applied("run", {{row.name, row.value}}), Not(Contains(Key(row.unset)))) << row.name;
  }
  EXPECT_THAT(Applied("run", {{"UCX_TLS", "rc_x,sm"}}), Contains(Key("UCX_NET_DEVICES")));
  EXPECT_THAT(Applied("run", {{MAPC_KEEP_VARIABLE, "all"}}),
              testing::ElementsAre(Key(MAPC_KEEP_VARIABLE), Key(MAPC_NETWORKS_VARIABLE)));
  EXPECT_THAT(Applied("run", {{"OMPI_MCA_mca_base_envar_file_prefix", scratch_ / "tune"}}),
              Not(Contains(Key(kInclude))));

  for (const char* file : {"openmpi-mca-params.conf", ".openmpi/mca-params.conf"}) {
    Write(file, "btl_tcp_if_exclude=docker0,lo");
    EXPECT_THAT(Applied("run"), Not(Contains(Key(kInclude)))) << file;
    Write(file, " # btl_tcp_if_exclude = lo\n");
    EXPECT_THAT(Applied("run"), Contains(Key(kInclude))) << file;
  }
  Write(".nccl.conf", "NCCL_IB_HCA=mlx5\n");
  EXPECT_THAT(Applied("run"), Not(Contains(Key("NCCL_IB_HCA"))));
}

TEST_F(JobSettingsTest, WithNoMapFollowsOnlyNetworksThatItIsOn) {
  const Variables set = Applied("nowhere", {{MAPC_NETWORKS_VARIABLE, "192.0.2.64/29,127.0.0.0/8"}});
  EXPECT_THAT(set, Contains(Pair(kInclude, "127.0.0.0/8")));
  EXPECT_THAT(set, Not(Contains(Key("UCX_NET_DEVICES"))));
}

TEST_F(JobSettingsTest, SaysWhyItSetsNothing) {
  const auto why = [&](const char* folder) {
    EXPECT_EQ(Applied(folder), Variables{});
    EXPECT_EQ(transport_, MAPC_TRANSPORT_NONE);
    return text_;
  };
  EXPECT_THAT(why("nowhere"), HasSubstr("no mapperd has published a map"));
  PublishAs(scratch_ / "login", builder_.Build(), {.name = "login"});
  EXPECT_THAT(why("login"), HasSubstr("no port on the fabric"));
  Publish("odd", "", "ib0,eth0");
  EXPECT_THAT(why("odd"), HasSubstr("neither a verbs device nor an IP address"));
  for (const auto& file : std::filesystem::directory_iterator(scratch_ / "odd")) {
    if (file.is_regular_file()) std::filesystem::resize_file(file, file.file_size() / 2);
  }
  EXPECT_THAT(why("odd"), HasSubstr(mapc_status_text(MAPC_ERR_DAMAGED)));
}

}  // namespace
}  // namespace mapperd::test
