#include "rank/nic_counters.hpp"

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

// Linux serves hw_counters from a cache, whose lifespan is 10 ms by default.
constexpr std::chrono::milliseconds kWaitForCacheExpiry(15);

// Adds each file of `folder` that holds a number. The file `lifespan` is a setting, not a counter.
void read_counter_files(const std::string& folder, workloads::NicCounters& nic) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(folder.c_str()), closedir);
  if (!directory) return;
  for (const dirent* file = readdir(directory.get()); file != nullptr; file = readdir(directory.get())) {
    const std::string name = file->d_name;
    if (name.starts_with('.') || name == "lifespan") continue;
    std::uint64_t value = 0;
    if (std::ifstream(folder + name) >> value) nic.counters[name] = value;
  }
}

workloads::NicCounters read_counters(const std::string& device) {
  const std::string folder = "/sys/class/infiniband/" + device;
  workloads::NicCounters nic{.host = host_name(), .device = device, .guid = {}, .counters = {}};
  std::ifstream(folder + "/node_guid") >> nic.guid;
  read_counter_files(folder + "/ports/1/counters/", nic);
  read_counter_files(folder + "/ports/1/hw_counters/", nic);
  return nic;
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

CounterBaseline::CounterBaseline(const std::vector<std::string>& devices) {
  for (const std::string& device : devices) baseline_.push_back(read_counters(device));
}

std::vector<workloads::NicCounters> CounterBaseline::read_increase() const {
  std::this_thread::sleep_for(kWaitForCacheExpiry);
  std::vector<workloads::NicCounters> nics;
  for (const workloads::NicCounters& before : baseline_) {
    workloads::NicCounters nic = read_counters(before.device);
    std::erase_if(nic.counters, [&](const auto& counter) {
      const auto& [name, value] = counter;
      return !before.counters.contains(name) || value < before.counters.at(name);
    });
    for (auto& [name, value] : nic.counters) value -= before.counters.at(name);
    nics.push_back(std::move(nic));
  }
  return nics;
}

}  // namespace verbatim::rank
