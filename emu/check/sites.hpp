// The threads and source lines that findings name. They outlive the kernels that they were taken from.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/gpu/loader/loader.hpp"
#include "emu/gpu/observer.hpp"

namespace verbatim::check {

struct Site {
  static constexpr std::uint32_t kHost = 0;
  static constexpr std::uint32_t kCopyEngine = 1;

  std::uint32_t line = kHost;  // or an index into the table
  std::uint32_t thread = 0;
  std::uint32_t block = 0;
  std::uint32_t rank = 0;

  bool in_kernel() const { return line > kCopyEngine; }
  bool same_thread(const Site& other) const {
    return in_kernel() && thread == other.thread && block == other.block;
  }
};

class Sites {
 public:
  // Of the lane that touched `offset` bytes into the access.
  Site of(const gpu::Access& access, std::uint32_t offset = 0);
  // An instruction's address may be used again by a later kernel's.
  void forget_instructions();

  std::string describe(const Site& site) const;
  void place(Finding& finding, const Site& site) const;
  // The same for all sites at one line of the user's own.
  std::uint32_t user_line(const Site& site) const { return lines_[site.line].user_line; }

 private:
  struct Line {
    std::string file;
    std::uint32_t number = 0;
    std::uint32_t user_line = 0;
    std::string text;
  };
  // Kernels share the instructions of the functions that they call.
  using Key = std::pair<const gpu::Instruction*, const gpu::Program*>;

  std::uint32_t intern(const gpu::Access& access, const gpu::Program& program);

  std::vector<Line> lines_{{}, {{}, 0, 1, {}}};
  std::map<std::string, std::uint32_t> by_text_;
  std::map<std::pair<std::string, std::uint32_t>, std::uint32_t> user_lines_;
  std::map<Key, std::uint32_t> by_instruction_;
  std::array<std::pair<Key, std::uint32_t>, 512> recent_{};  // a cache of that
};

// As in "send at put.cu:41 (inlined from post.hpp:7)". The outermost line is the programmer's own.
std::string locate(std::string_view kernel, const std::vector<gpu::SourceLine>& source);

}  // namespace verbatim::check
