// The output folder of a sweep, which is the only thing that its workers share. They coordinate by locking
// single bytes of one file in it, and a lock disappears when its process ends. So a sweep needs no MPI
// library, and it survives the loss of any worker.
#pragma once

#include <filesystem>
#include <vector>

#include "emu/sim/file_descriptor.hpp"
#include "study/sweep/sweep.hpp"
#include "study/sweep/worker.hpp"

namespace verbatim::study {

class SweepFolder {
 public:
  // Throws InputError if the folder belongs to another sweep, or if the sweep would overwrite one of its
  // `inputs`. If the scenario or the flags have changed since the last time, runs that are no longer part of
  // the sweep are removed.
  SweepFolder(const Sweep& sweep, const SweepWorker& worker,
              const std::vector<std::filesystem::path>& inputs);

  // A point is one run of the sweep. Returns false if another worker has claimed the point.
  bool try_claim(const SweepPoint& point) const;
  void release(const SweepPoint& point) const;

 private:
  // `type` and `command` are as for fcntl. Returns false if another process holds a conflicting lock.
  bool set_lock(std::uint64_t byte, short type, int command) const;
  // Whether another process has locked any byte in [begin, end).
  bool is_locked(std::uint64_t begin, std::uint64_t end) const;

  FileDescriptor lock_file_;
};

}  // namespace verbatim::study
