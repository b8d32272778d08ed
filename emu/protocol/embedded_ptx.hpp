// The format in which `verbatim build` stores PTX text in an object file, and the virtual GPU finds it again.
// The linker joins the records of all objects into one section, which is not loaded into memory. So the PTX
// stays with its code through archives, copies and installation.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace verbatim::protocol {

inline constexpr std::string_view kPtxSection = ".verbatim.ptx";
inline constexpr std::string_view kPtxMagic = "Verbatim PTX v1\n";

// A record's header. The source file's name, a null byte and the PTX text follow it.
struct PtxRecord {
  std::array<char, kPtxMagic.size()> magic;
  // The link-time address that the object passes to __cudaRegisterFatBinary. It is never dereferenced: it
  // only matches a registered object to its record. It is 0 with -rdc=true, because the objects then register
  // together.
  std::uint64_t registration;
  std::uint64_t size;  // The number of bytes after this header.
};

}  // namespace verbatim::protocol
