#include "emu/gpu/stuck_threads.hpp"

#include "emu/gpu/gpu.hpp"

namespace verbatim::gpu {

StuckThreadReporter::StuckThreadReporter(Gpu& gpu)
    : registry_(gpu.stuck_thread_reporters()), registry_entry_(registry_.insert(registry_.end(), this)) {}

StuckThreadReporter::~StuckThreadReporter() { registry_.erase(registry_entry_); }

}  // namespace verbatim::gpu
