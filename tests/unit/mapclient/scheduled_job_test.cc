// The variables that a scheduler gives a task on hosts with verbs devices. tests/jobs cannot cover
// this, since its hosts have no verbs devices.
#include "libmapclient/integrations/scheduler/scheduled_job.h"

#include <gmock/gmock.h>

#include "core/fabric/generate.h"
#include "tests/unit/mapclient/own_map.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;
using Variables = std::map<std::string, std::string>;

constexpr char kPreferIb0[] = "OMPI_MCA_btl_tcp_bandwidth_ib0";

class ScheduledJobTest : public testing::Test {
 protected:
  ScheduledJobTest() {
    FabricBuilder builder;
    const Guid leaf = builder.AddSwitch("leaf", 8);
    std::vector<std::shared_ptr<const HostReport>> reports;
    for (const auto& [name, device, interface] :
         {std::tuple("apple", "mlx5_0", "ib0"), std::tuple("twin", "mlx5_0", "ib0"),
          std::tuple("pear", "mlx5_2", "ib2"), std::tuple("noverbs", "", "ib0")}) {
      const Guid adapter = builder.AddHost(name);
      builder.Connect(adapter, leaf);
      const Guid port{Raw(adapter) + 1};
      const std::string address = "10.1.0." + std::to_string(reports.size() + 1) + "/16";
      reports.push_back(
          std::make_shared<HostReport>(HostReport{.name = name,
                                                  .ports = {{port, device, PortNum{1}}},
                                                  .interfaces = {{interface, port, {address}}}}));
    }
    const Fabric fabric = WithReports(builder.Build(), reports).value();
    for (const auto& report : reports) PublishAs(scratch_ / report->name, fabric, *report);
  }

  Variables On(const std::string& host, const std::vector<const char*>& hosts,
               Variables variables = {}) {
    variables["HOME"] = variables["OPAL_SYSCONFDIR"] = scratch_.path();
    std::vector<std::string> entries;
    std::vector<const char*> list(variables.size() + 1);
    entries.reserve(variables.size());
    for (const auto& [name, value] : variables) {
      const std::string& entry = entries.emplace_back(name).append("=").append(value);
      list[entries.size() - 1] = entry.c_str();
    }
    const std::string run_dir = scratch_ / host;
    const ScheduledTask task{.run_dir = run_dir.c_str(),
                             .environment = list.data(),
                             .hosts = hosts.data(),
                             .host_count = hosts.size(),
                             .change =
                                 [](void* context, const char* name, const char* value) {
                                   Variables& changed = *static_cast<Variables*>(context);
                                   changed.erase(name);
                                   if (value) changed[name] = value;
                                 },
                             .context = &variables};
    EXPECT_EQ(PutOnFabric(&task), MAPC_OK);
    return variables;
  }

  ScratchDir scratch_;
};

TEST_F(ScheduledJobTest, EachHostGetsItsOwnDeviceWhateverItInherits) {
  const Variables alike = On("apple", {"apple", "TWIN.example.org"});
  EXPECT_THAT(alike, Contains(Pair("UCX_NET_DEVICES", "mlx5_0:1")));
  EXPECT_THAT(alike, Contains(Key(kPreferIb0)));
  EXPECT_THAT(alike, Not(Contains(Key("OMPI_MCA_btl_tcp_if_include"))));
  EXPECT_THAT(alike, Not(Contains(Key("HYDRA_ENV"))));

  const Variables first = On("apple", {"apple", "pear"});
  const Variables second = On("pear", {"apple", "pear"});
  EXPECT_THAT(second,
              IsSupersetOf(Variables{{"UCX_NET_DEVICES", "mlx5_2:1"}, {"HYDRA_ENV", "none"}}));
  EXPECT_EQ(On("pear", {"apple", "pear"}, first), second);
  EXPECT_EQ(On("pear", {}, first), second);
  EXPECT_EQ(On("apple", {"apple", "twin"}, second), alike) << "a job that a job submits";
}

TEST_F(ScheduledJobTest, OneHostThatCannotFollowLeavesTheWholeJobAsItIs) {
  for (const char* odd : {"noverbs", "stranger"}) {
    const Variables first = On("apple", {"apple", "twin", odd});
    for (const Variables& variables : {first, On("twin", {}, first)}) {
      EXPECT_THAT(variables, Not(Contains(Key("UCX_NET_DEVICES")))) << odd;
      EXPECT_THAT(variables, Not(Contains(Key(kPreferIb0)))) << odd;
    }
    EXPECT_EQ(On("apple", {"apple"}, first), On("apple", {"apple"})) << "but not the next job";
  }
}

TEST_F(ScheduledJobTest, ADrainedAdapterIsLeftOutOnItsHostAlone) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 8);
  std::vector<std::shared_ptr<const HostReport>> reports;
  Guid last_adapter{};
  for (const std::string name : {"whole", "lame"}) {
    HostReport report{.name = name};
    for (const std::string rail : {"0", "1"}) {
      last_adapter = builder.AddHost(name);
      builder.Connect(last_adapter, leaf);
      const Guid port{Raw(last_adapter) + 1};
      const std::string address = "10." + rail + ".0." + std::to_string(reports.size() + 1) + "/16";
      report.ports.push_back({port, "mlx5_" + rail, PortNum{1}});
      report.interfaces.push_back({"ib" + rail, port, {address}});
    }
    reports.push_back(std::make_shared<HostReport>(report));
  }
  const Fabric fabric = WithReports(builder.Build(), reports).value();
  for (const auto& report : reports) {
    PublishAs(scratch_ / report->name, fabric, *report, {last_adapter});
  }

  // Otherwise MPICH's mpirun would send this host's devices to the other host.
  EXPECT_THAT(
      On("whole", {"whole", "lame"}),
      IsSupersetOf(Variables{{"UCX_NET_DEVICES", "mlx5_0:1,mlx5_1:1"}, {"HYDRA_ENV", "none"}}));
  const Variables lame = On("lame", {"whole", "lame"});
  EXPECT_THAT(lame, Contains(Pair("UCX_NET_DEVICES", "mlx5_0:1")));
  EXPECT_THAT(lame, Contains(Key(kPreferIb0)));
  EXPECT_THAT(lame, Not(Contains(Key("OMPI_MCA_btl_tcp_bandwidth_ib1"))));
}

TEST_F(ScheduledJobTest, TheUsersOwnValuesStay) {
  const Variables own = {{"HYDRA_ENV", "all"}, {kPreferIb0, "7"}, {"UCX_NET_DEVICES", "eth0"}};
  const Variables first = On("apple", {"apple", "pear"}, own);
  EXPECT_THAT(On("pear", {"apple", "pear"}, first), IsSupersetOf(own));

  const Variables off = On("apple", {"apple"}, {{"OMPI_MAPPERD_KEEP", "all"}});
  EXPECT_THAT(off, Contains(Pair("OMPI_MAPPERD_KEEP", "all")));
  EXPECT_THAT(off, Not(Contains(Key("UCX_NET_DEVICES"))));
  EXPECT_THAT(off, Not(Contains(Key(kPreferIb0))));
}

}  // namespace
}  // namespace mapperd::test
