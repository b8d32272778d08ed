#include "rank/counters.hpp"

#include <dirent.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <fstream>
#include <memory>
#include <thread>

namespace verbatim::rank {
namespace {

// The kernel serves hw_counters from a cache, which by default lasts 10 ms.
constexpr std::chrono::milliseconds kLifespan(15);

workloads::NicCounters read_counters(const std::string& device) {
  const std::string folder = "/sys/class/infiniband/" + device;
  workloads::NicCounters nic{host_name(), device, {}, {}};
  std::ifstream(folder + "/node_guid") >> nic.guid;
  for (const std::string& kind : {folder + "/ports/1/counters/", folder + "/ports/1/hw_counters/"}) {
    const std::unique_ptr<DIR, int (*)(DIR*)> files(opendir(kind.c_str()), closedir);
    while (const dirent* file = files ? readdir(files.get()) : nullptr) {
      const std::string name = file->d_name;
      if (std::uint64_t value = 0;
          name[0] != '.' && name != "lifespan" && std::ifstream(kind + name) >> value)
        nic.counters[name] = value;
    }
  }
  return nic;
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

Counters::Counters(const std::vector<std::string>& devices) {
  for (const std::string& device : devices) before_.push_back(read_counters(device));
}

// One that has been reset meanwhile is left out.
std::vector<workloads::NicCounters> Counters::rise() const {
  std::this_thread::sleep_for(kLifespan);
  std::vector<workloads::NicCounters> nics;
  for (const workloads::NicCounters& before : before_) {
    auto& counters = nics.emplace_back(read_counters(before.device)).counters;
    std::erase_if(counters, [&](const auto& counter) {
      return !before.counters.contains(counter.first) || counter.second < before.counters.at(counter.first);
    });
    for (auto& [name, value] : counters) value -= before.counters.at(name);
  }
  return nics;
}

}  // namespace verbatim::rank
