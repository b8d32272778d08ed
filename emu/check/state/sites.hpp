// A "site" says who did something: a GPU thread at a source line, a rank's host code, or a CUDA copy.
// Findings name sites, and may do so after the kernel has been unloaded, so the source lines are copied into
// a table.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/gpu/loader/loader.hpp"
#include "emu/gpu/observer.hpp"

namespace verbatim::check {

struct Site {
  // The values of `line_id` for sites outside kernels.
  static constexpr std::uint32_t kHostCode = 0;
  static constexpr std::uint32_t kCopyEngine = 1;

  std::uint32_t line_id = kHostCode;  // an index into the SiteTable
  std::uint32_t thread = 0;
  std::uint32_t block = 0;
  std::uint32_t rank = 0;

  bool is_in_kernel() const { return line_id > kCopyEngine; }
  bool is_same_thread(const Site& other) const {
    return is_in_kernel() && thread == other.thread && block == other.block;
  }
};

// Gives each source line of a kernel a small id, and turns sites back into text.
class SiteTable {
 public:
  // Returns the site of the lane that accessed the byte at `offset` from the start of the access.
  Site site_of(const gpu::Access& access, std::uint32_t offset = 0);
  // Must be called when a kernel starts, because its instructions may reuse the addresses of unloaded ones.
  void clear_instruction_cache();

  std::string describe(const Site& site) const;
  // Fills in the finding's rank, block, thread, file and line.
  void set_location(Finding& finding, const Site& site) const;
  // Returns an id for the site's line in the user's own file. All code that was inlined into that line has
  // the same id.
  std::uint32_t user_line_id(const Site& site) const { return lines_[site.line_id].user_line_id; }

 private:
  struct Line {
    std::string file{};  // the user's own, at the outermost level of inlining
    std::uint32_t number = 0;
    std::uint32_t user_line_id = 0;
    std::string description{};
  };
  // The key includes the kernel because kernels share the instructions of the functions that they call.
  struct InstructionKey {
    const gpu::Instruction* instruction;
    const gpu::LoadedKernel* kernel;

    auto operator<=>(const InstructionKey&) const = default;
  };
  struct CacheEntry {
    InstructionKey key;
    std::uint32_t line_id;
  };

  std::uint32_t find_or_add_line(const InstructionKey& key);

  // Indexed by line id. The first two entries stand for the sites outside kernels.
  std::vector<Line> lines_{Line{.user_line_id = Site::kHostCode}, Line{.user_line_id = Site::kCopyEngine}};
  std::map<std::string, std::uint32_t> ids_by_description_;
  std::map<std::pair<std::string, std::uint32_t>, std::uint32_t> ids_by_file_and_line_;
  std::map<InstructionKey, std::uint32_t> ids_by_instruction_;
  std::array<CacheEntry, 512> cache_{};  // direct-mapped, in front of `ids_by_instruction_`
};

// Returns text such as "send at put.cu:41 (inlined from post.hpp:7)". `source` is the inlining stack, which
// starts with the innermost line and ends with the user's own.
std::string describe_source(std::string_view kernel, const std::vector<gpu::SourceLine>& source);

}  // namespace verbatim::check
