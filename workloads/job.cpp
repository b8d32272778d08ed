#include "workloads/job.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace verbatim::workloads {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "the job file");
}

}  // namespace

std::size_t Job::size_for(std::size_t flows) {
  return sizeof(Header) + flows * (sizeof(Flow) + sizeof(Outcome));
}

void Job::map(int file, std::size_t size) {
  void* const bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  check(bytes != MAP_FAILED);
  mapping_ = {bytes, [size](void* mapped) { munmap(mapped, size); }};
}

Job::Job(int file, std::span<const Flow> flows, const Transport& transport) {
  check(ftruncate(file, static_cast<off_t>(size_for(flows.size()))) == 0);
  map(file, size_for(flows.size()));
  header() = {flows.size(), transport};
  std::ranges::copy(flows, reinterpret_cast<Flow*>(&header() + 1));
}

Job::Job(int file) {
  Header first{};
  check(pread(file, &first, sizeof first, 0) == sizeof first);
  map(file, size_for(first.flows));
}

std::span<const Flow> Job::flows() const {
  return {reinterpret_cast<const Flow*>(&header() + 1), header().flows};
}

std::span<Outcome> Job::outcomes() const {
  return {reinterpret_cast<Outcome*>(reinterpret_cast<Flow*>(&header() + 1) + header().flows),
          header().flows};
}

}  // namespace verbatim::workloads
