#include "emu/check/sites.hpp"

#include <fmt/core.h>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::check {

std::string locate(std::string_view kernel, const std::vector<gpu::SourceLine>& source) {
  const gpu::SourceLine& inner = source.front();
  return fmt::format("{} at {}:{}{}", kernel, source.back().file, source.back().line,
                     source.size() > 1 ? fmt::format(" (inlined from {}:{})", inner.file, inner.line) : "");
}

std::uint32_t Sites::intern(const gpu::Access& access, const gpu::Program& program) {
  const auto [known, is_new] = by_instruction_.try_emplace({access.instruction, &program});
  if (!is_new) return known->second;
  const std::vector<gpu::SourceLine> source = source_of(*access.instruction);
  const auto [entry, added] = by_text_.try_emplace(locate(program.name, source), lines_.size());
  if (added) {
    const std::pair own(std::string(source.back().file), source.back().line);
    lines_.push_back(
        {own.first, own.second, user_lines_.try_emplace(own, entry->second).first->second, entry->first});
  }
  return known->second = entry->second;
}

Site Sites::of(const gpu::Access& access, std::uint32_t offset) {
  const gpu::Warp& warp = *access.warp;
  const Key key{access.instruction, &warp.block().launch().program()};
  auto& [known, line] =
      recent_[std::bit_cast<std::uintptr_t>(access.instruction) / sizeof(gpu::Instruction) % recent_.size()];
  if (std::exchange(known, key) != key) line = intern(access, *key.second);
  return {line, warp.thread(access.lane + (offset == 0 ? 0 : offset / access.size)),
          static_cast<std::uint32_t>(warp.block().index()), warp.context().gpu().id()};
}

void Sites::forget_instructions() {
  by_instruction_.clear();
  recent_.fill({});
}

std::string Sites::describe(const Site& site) const {
  if (!site.in_kernel())
    return fmt::format(site.line == Site::kHost ? fmt::runtime("rank {}'s host code")
                                                : fmt::runtime("a CUDA copy or fill of rank {}"),
                       site.rank);
  return fmt::format("rank {} block {} thread {} of {}", site.rank, site.block, site.thread,
                     lines_[site.line].text);
}

void Sites::place(Finding& finding, const Site& site) const {
  finding.rank = site.rank;
  if (!site.in_kernel()) return;
  finding.block = site.block;
  finding.thread = site.thread;
  finding.file = lines_[site.line].file;
  finding.line = lines_[site.line].number;
}

}  // namespace verbatim::check
