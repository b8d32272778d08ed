// gdaki's control path. The CPU builds and connects queues with it; device/gdaki.hpp then drives them.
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
