// Checks that standard tools such as hostname, lspci and rdma see an emulated host as they would a real one.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class Machine : public StockTest {
 protected:
  // Runs a shell script on host 1, which has two GPUs and two NICs, and returns its standard output.
  std::string output_on_host_1(const std::string& script, const std::string& flags = "") const {
    write("inspect.sh", script);
    const Outcome outcome = exec("env VERBATIM_HOST=1 sh -e inspect.sh",
                                 "--allow-idle --set host.gpus=2 --set host.nics=2 " + flags);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }
};

TEST_F(Machine, EachHostHasItsOwnNameAndIdentity) {
  EXPECT_EQ(output_on_host_1("hostname; uname -n; cat /proc/sys/kernel/hostname"), "host1\nhost1\nhost1\n");
  EXPECT_THAT(output_on_host_1("getent ahostsv4 host0 host1"),
              AllOf(HasSubstr("198.18.0.1 "), HasSubstr("198.18.0.3 ")));
  // Two files on two hosts give four different ids, and reading them again gives no new ones.
  EXPECT_EQ(output_on_host_1(
                "for host in 0 1 1; do for file in /proc/sys/kernel/random/boot_id /etc/machine-id; do\n"
                "VERBATIM_HOST=$host cat $file; done; done | sort -u | wc -l"),
            "4\n");
}

TEST_F(Machine, EachGpuSharesAPcieSwitchWithItsOwnNic) {
  // 10de:2330 is an H100, and 15b3:1021 is a ConnectX-7.
  EXPECT_THAT(output_on_host_1("lspci -PP -n -d 10de:2330; lspci -PP -n -d 15b3:1021"),
              ::testing::MatchesRegex(
                  "80:01.0/88:00.0/89:00.0/8a:00.0 0302.*80:02.0/8c:00.0/8d:00.0/8e:00.0 0302.*"
                  "80:01.0/88:00.0/89:01.0/8b:00.0 0200.*80:02.0/8c:00.0/8d:01.0/8f:00.0 0200.*"));
  // NVSHMEM compares these paths to find the NIC nearest to a GPU.
  EXPECT_EQ(output_on_host_1(
                "realpath /sys/class/infiniband/mlx5_1/device /sys/class/pci_bus/0000:8e/../../0000:8e:00.0"),
            "/sys/devices/pci0000:80/0000:80:02.0/0000:8c:00.0/0000:8d:01.0/0000:8f:00.0\n"
            "/sys/devices/pci0000:80/0000:80:02.0/0000:8c:00.0/0000:8d:00.0/0000:8e:00.0\n");
  EXPECT_THAT(output_on_host_1("lstopo-no-graphics --of console"),
              ::testing::ContainsRegex(
                  "8a:00.0 .3D.*8b:00.0 .Ethernet.*mlx5_0.*8e:00.0 .3D.*8f:00.0 .Ethernet.*mlx5_1"));
}

TEST_F(Machine, NetworkToolsShowTheEmulatedPortsAndRoutes) {
  EXPECT_THAT(output_on_host_1("rdma link"),
              HasSubstr("link mlx5_1/1 state ACTIVE physical_state LINK_UP netdev enp143s0np0"));
  EXPECT_THAT(output_on_host_1("ip route"),
              HasSubstr("198.18.0.0/15 dev enp143s0np0 proto kernel scope link src 198.18.0.4"));
  EXPECT_THAT(output_on_host_1("/usr/sbin/ibstat mlx5_1", kInfiniBand),
              AllOf(HasSubstr("State: Active"), HasSubstr("Link layer: InfiniBand")));
}

TEST_F(Machine, AJobOnOneHostGetsNoUnusedFabricWarning) {
  const Outcome outcome = exec("mpirun --allow-run-as-root -n 2 ibv_devinfo", "--set host.gpus=2");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.result["findings"], ::testing::IsEmpty());
}

// RTLD_DEEPBIND makes a library prefer libc's functions to those that Verbatim preloads.
TEST_F(Machine, ALibraryLoadedWithDeepbindSeesTheEmulatedHostName) {
  write("library.cpp",
        "#include <unistd.h>\n#include <cstdio>\nint shown = [] { char name[64]; gethostname(name, 64); "
        "return puts(name); }();\n");
  write("main.cpp",
        "#include <dlfcn.h>\nint main() { return dlopen(\"libname.so\", RTLD_NOW | RTLD_DEEPBIND) == "
        "nullptr; }\n");
  // The library can be found only through the program's RUNPATH.
  ASSERT_EQ(shell("mkdir lib && g++ -shared -fPIC library.cpp -o lib/libname.so && g++ main.cpp "
                  "-Wl,--enable-new-dtags,-rpath,'$ORIGIN/lib' -o app")
                .status,
            0);
  EXPECT_EQ(output_on_host_1("./app"), "host1\n");
}

}  // namespace
}  // namespace verbatim::test
