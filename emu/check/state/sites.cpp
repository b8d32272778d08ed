#include "emu/check/state/sites.hpp"

#include <fmt/core.h>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::check {

std::string describe_source(std::string_view kernel, const std::vector<gpu::SourceLine>& source) {
  std::string text = fmt::format("{} at {}:{}", kernel, source.back().file, source.back().line);
  if (source.size() > 1)
    text += fmt::format(" (inlined from {}:{})", source.front().file, source.front().line);
  return text;
}

std::uint32_t SiteTable::find_or_add_line(const InstructionKey& key) {
  if (const auto found = ids_by_instruction_.find(key); found != ids_by_instruction_.end())
    return found->second;
  const std::vector<gpu::SourceLine> source = source_lines_of(*key.instruction);
  const std::string description = describe_source(key.kernel->name, source);
  const auto [entry, is_new] = ids_by_description_.try_emplace(description, lines_.size());
  const std::uint32_t line_id = entry->second;
  if (is_new) {
    Line line{
        .file = std::string(source.back().file), .number = source.back().line, .description = description};
    line.user_line_id = ids_by_file_and_line_.try_emplace({line.file, line.number}, line_id).first->second;
    lines_.push_back(std::move(line));
  }
  ids_by_instruction_[key] = line_id;
  return line_id;
}

Site SiteTable::site_of(const gpu::Access& access, std::uint32_t offset) {
  const gpu::Warp& warp = *access.warp;
  const InstructionKey key{access.instruction, &warp.block().launch().kernel()};
  const std::size_t hash = std::bit_cast<std::uintptr_t>(access.instruction) / sizeof(gpu::Instruction);
  CacheEntry& cached = cache_[hash % cache_.size()];
  if (cached.key != key) cached = {key, find_or_add_line(key)};
  // The test only saves a division in the common case.
  const unsigned lane = offset == 0 ? access.first_lane : access.first_lane + offset / access.bytes_per_lane;
  return {.line_id = cached.line_id,
          .thread = warp.thread_index(lane),
          .block = static_cast<std::uint32_t>(warp.block().index()),
          .rank = warp.context().gpu().id()};
}

void SiteTable::clear_instruction_cache() {
  ids_by_instruction_.clear();
  cache_.fill({});
}

std::string SiteTable::describe(const Site& site) const {
  if (site.line_id == Site::kHostCode) return fmt::format("rank {}'s host code", site.rank);
  if (site.line_id == Site::kCopyEngine) return fmt::format("a CUDA copy or memset on rank {}", site.rank);
  return fmt::format("rank {} block {} thread {} of {}", site.rank, site.block, site.thread,
                     lines_[site.line_id].description);
}

void SiteTable::set_location(Finding& finding, const Site& site) const {
  finding.rank = site.rank;
  if (!site.is_in_kernel()) return;
  finding.block = site.block;
  finding.thread = site.thread;
  finding.file = lines_[site.line_id].file;
  finding.line = lines_[site.line_id].number;
}

}  // namespace verbatim::check
