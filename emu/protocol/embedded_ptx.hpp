// How `verbatim build` keeps PTX text in an object file. The linker joins the objects' records into one
// section, which is not loaded, so the text follows its code through archives, copies and installation.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace verbatim::protocol {

inline constexpr std::string_view kPtxSection = ".verbatim.ptx";
inline constexpr std::string_view kPtxMagic = "Verbatim PTX v1\n";

// Followed by the name of the source file, a zero, and the text.
struct PtxRecord {
  std::array<char, kPtxMagic.size()> magic;
  // The link-time address that the object passes to __cudaRegisterFatBinary. It only tells objects apart. 0
  // with -rdc=true, where the objects register together.
  std::uint64_t registration;
  std::uint64_t size;  // of what follows
};

}  // namespace verbatim::protocol
