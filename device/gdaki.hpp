// gdaki's datapath: the functions that CUDA kernels or host threads call to move data. core/gdaki.hpp builds
// the queues that they work on, and docs/library.md is the guide. Everything in device/detail/ is private.
//
// Most operations take the same three template parameters:
//   CallScope  Which threads make the call together. See Scope in device/types.hpp.
//   Mode       Which other threads may use the queue at the same time. See Sharing in device/types.hpp.
//   Timeout    Forever or Deadline, deduced from the optional last argument. See device/deadline.hpp.
#pragma once

#include "device/low_level.hpp"
#include "device/one_sided.hpp"
#include "device/striping.hpp"
#include "device/two_sided.hpp"
#include "device/waits.hpp"
