#include "workloads/job_file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace verbatim::workloads {
namespace {

constexpr std::uint64_t kArrayAlignment = 8;

void throw_errno_unless(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot use the job file");
}

void write_at(int fd, std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    throw_errno_unless(written > 0);
    offset += static_cast<std::size_t>(written);
    bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

}  // namespace

JobFile::JobFile(int fd, const Traffic& traffic, const TransportOptions& transport) {
  std::uint64_t file_size = sizeof(Header);
  // Bytes that are reserved but not written read as zeros.
  const auto reserve = [&](std::uint64_t bytes) {
    const std::uint64_t offset = (file_size + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
    file_size = offset + bytes;
    return Extent{.offset = offset, .bytes = bytes};
  };
  const auto append = [&](const auto& items) {
    const Extent extent = reserve(std::span(items).size_bytes());
    write_at(fd, extent.offset, std::as_bytes(std::span(items)));
    return extent;
  };
  std::vector<PlanEntry> plan_entries;
  plan_entries.reserve(traffic.plans.size());
  for (const auto& [rank, plan] : traffic.plans) {
    plan_entries.push_back({.rank = rank,
                            .memory_bytes = plan.memory_bytes,
                            .flow_ends = append(plan.flow_ends),
                            .steps = append(plan.steps),
                            .streams = append(plan.streams),
                            .fills = append(plan.fills)});
  }
  Header new_header{
      .transport = transport,
      .flows = append(traffic.flows),
      .plan_entries = append(plan_entries),
      .all_outcomes = {},
      .flow_outcomes = reserve(traffic.flows.size() * sizeof(FlowOutcome)),
      .part_outcomes = reserve(traffic.parts.size() * sizeof(PartOutcome)),
      // The extra byte keeps `all_outcomes` from being empty, which cudaHostRegister would refuse.
      .check_outcomes = reserve(traffic.checks.size() * sizeof(CheckOutcome) + 1)};
  const std::uint64_t outcomes_offset = new_header.flow_outcomes.offset;
  new_header.all_outcomes = {.offset = outcomes_offset, .bytes = file_size - outcomes_offset};
  write_at(fd, /*offset=*/0, std::as_bytes(std::span(&new_header, 1)));
  throw_errno_unless(ftruncate(fd, static_cast<off_t>(file_size)) == 0);
  map(fd);
}

JobFile::JobFile(int fd) { map(fd); }

JobFile::JobFile(std::span<const std::byte> bytes) {
  const int fd = memfd_create("verbatim-job", MFD_CLOEXEC);
  throw_errno_unless(fd >= 0);
  const std::shared_ptr<void> close_on_return(nullptr, [fd](void* /*unused*/) { close(fd); });
  write_at(fd, /*offset=*/0, bytes);
  map(fd);
}

void JobFile::map(int fd) {
  struct stat status {};
  throw_errno_unless(fstat(fd, &status) == 0);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  throw_errno_unless(address != MAP_FAILED);
  mapping_ = {address, [size](void* mapped) { munmap(mapped, size); }};
}

Plan JobFile::plan(std::uint32_t rank) const {
  const std::span entries = view<const PlanEntry>(header().plan_entries);
  const auto entry = std::ranges::find(entries, rank, &PlanEntry::rank);
  if (entry == entries.end()) return {};
  const auto to_vector = [](auto items) { return std::vector(items.begin(), items.end()); };
  return {.flow_ends = to_vector(view<FlowEnd>(entry->flow_ends)),
          .steps = to_vector(view<Step>(entry->steps)),
          .streams = to_vector(view<StreamState>(entry->streams)),
          .fills = to_vector(view<Step>(entry->fills)),
          .memory_bytes = entry->memory_bytes};
}

std::span<const std::byte> JobFile::bytes() const {
  const Extent last = header().all_outcomes;
  return view<const std::byte>({.offset = 0, .bytes = last.offset + last.bytes});
}

Outcomes JobFile::outcomes() const {
  return {.flows = view<FlowOutcome>(header().flow_outcomes).data(),
          .parts = view<PartOutcome>(header().part_outcomes).data(),
          .checks = view<CheckOutcome>(header().check_outcomes).data()};
}

}  // namespace verbatim::workloads
