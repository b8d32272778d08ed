// gdaki's control path. The CPU uses it to open NICs, register memory, and build and connect queues. Kernels
// or host threads then drive those queues with device/gdaki.hpp. docs/library.md is the guide.
//
// Every failure throws gdaki::Error. Objects may be destroyed in any order, because each keeps alive what it
// depends on. The headers directly in core/ are public, and everything in core/detail/ is private.
#pragma once

#include "core/bootstrap.hpp"
#include "core/buffer.hpp"
#include "core/device.hpp"
#include "core/error.hpp"
#include "core/group.hpp"
#include "core/info.hpp"
#include "core/names.hpp"
#include "core/partition.hpp"
#include "core/queue.hpp"
