#include "workloads/job.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace verbatim::workloads {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "the job file");
}

void write_at(int file, std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    check(written > 0);
    offset += static_cast<std::size_t>(written);
    bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

}  // namespace

Job::Job(int file, const Traffic& traffic, const Transport& transport) {
  std::uint64_t size = sizeof(Header);
  const auto reserve = [&](std::uint64_t bytes) {
    const Extent extent{(size + 7) / 8 * 8, bytes};
    size = extent.offset + bytes;
    return extent;
  };
  const auto append = [&](const auto& items) {
    const Extent extent = reserve(std::span(items).size_bytes());
    write_at(file, extent.offset, std::as_bytes(std::span(items)));
    return extent;
  };
  std::vector<Entry> entries;
  entries.reserve(traffic.plans.size());
  for (const auto& [rank, plan] : traffic.plans)
    entries.push_back(
        {rank, plan.bytes, append(plan.ends), append(plan.steps), append(plan.lanes), append(plan.fills)});
  Header first{transport,
               append(traffic.flows),
               append(entries),
               {},
               reserve(traffic.flows.size() * sizeof(FlowOutcome)),
               reserve(traffic.parts.size() * sizeof(PartOutcome)),
               reserve(traffic.checks.size() * sizeof(CheckOutcome) + 1)};
  first.outcomes = {first.flow_outcomes.offset, size - first.flow_outcomes.offset};
  write_at(file, 0, std::as_bytes(std::span(&first, 1)));
  check(ftruncate(file, static_cast<off_t>(size)) == 0);
  map(file);
}

Job::Job(int file) { map(file); }

Job::Job(std::span<const std::byte> bytes) {
  const int file = memfd_create("verbatim-job", MFD_CLOEXEC);
  check(file >= 0);
  const std::shared_ptr<void> closer(nullptr, [file](void* /*unused*/) { close(file); });
  write_at(file, 0, bytes);
  map(file);
}

void Job::map(int file) {
  struct stat status {};
  check(fstat(file, &status) == 0);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  check(bytes != MAP_FAILED);
  mapping_ = {bytes, [size](void* mapped) { munmap(mapped, size); }};
}

Plan Job::plan(std::uint32_t rank) const {
  const std::span entries = view<const Entry>(header().entries);
  const auto entry = std::ranges::find(entries, rank, &Entry::rank);
  if (entry == entries.end()) return {};
  const auto copy = [](auto items) { return std::vector(items.begin(), items.end()); };
  return {copy(view<End>(entry->ends)), copy(view<Step>(entry->steps)), copy(view<Lane>(entry->lanes)),
          copy(view<Step>(entry->fills)), entry->bytes};
}

Outcomes Job::outcomes() const {
  return {view<FlowOutcome>(header().flow_outcomes).data(), view<PartOutcome>(header().part_outcomes).data(),
          view<CheckOutcome>(header().check_outcomes).data()};
}

}  // namespace verbatim::workloads
