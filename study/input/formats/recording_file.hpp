// Writes and parses a recording: the RDMA messages that a user's program sent, with what each message had to
// wait for. `--record` writes the file, and the `replay` pattern reads it. docs/workloads.md describes the
// format.
#pragma once

#include <string>

#include "workloads/recording.hpp"

namespace verbatim::study {

std::string format_recording(const workloads::Recording& recording);
// Throws InputError.
workloads::Recording parse_recording(const std::string& text, const std::string& file_name);

}  // namespace verbatim::study
