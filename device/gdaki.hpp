// gdaki's datapath, for CUDA kernels and for host threads. docs/library.md is its guide.
#pragma once

#include "device/low_level.hpp"
#include "device/one_sided.hpp"
#include "device/striping.hpp"
#include "device/two_sided.hpp"
#include "device/waits.hpp"
