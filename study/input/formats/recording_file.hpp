// The file of recorded traffic, which docs/workloads.md describes.
#pragma once

#include <string>

#include "workloads/recording.hpp"

namespace verbatim::study {

std::string to_text(const workloads::Recording& recording);
// Throws InputError.
workloads::Recording parse_recording(const std::string& text, const std::string& file);

}  // namespace verbatim::study
