// The folder of a sweep, which is all that its processes share. Locks on single bytes of one file say who
// works on what, and end with their holders. So a sweep needs no MPI library, and outlives the loss of any
// process.
#pragma once

#include <filesystem>
#include <vector>

#include "emu/sim/descriptor.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::study {

class SweepFolder {
 public:
  // Throws InputError if the folder is another sweep's, or if the sweep would replace one of its `inputs`.
  // Removes what this sweep left there when it had another basis.
  SweepFolder(const Sweep& sweep, const Crew& crew, const std::vector<std::filesystem::path>& inputs);

  // False if another process has it.
  bool claim(const Point& point) const;
  void release(const Point& point) const;

 private:
  bool lock(std::uint64_t byte, short type, int command) const;
  bool is_locked(std::uint64_t first, std::uint64_t count) const;

  Descriptor locks_;
};

}  // namespace verbatim::study
