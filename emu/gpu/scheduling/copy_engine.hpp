// Creates the tasks for the operations that need no multiprocessor: copies, fills, and a stream's writes of
// values and waits for values. Context::submit() calls these functions.
#pragma once

#include <memory>

#include "emu/gpu/scheduling/operation.hpp"
#include "emu/gpu/scheduling/task_scheduler.hpp"

namespace verbatim::gpu {

class Context;

// Memory observers see this actor as the source of the tasks' accesses.
inline constexpr memory::Actor kCopyEngine{memory::Actor::Kind::kCopyEngine};

std::unique_ptr<Task> make_task(Context& context, const Nothing& no_operation);
std::unique_ptr<Task> make_task(Context& context, const Copy& copy);
std::unique_ptr<Task> make_task(Context& context, const Fill& fill);
std::unique_ptr<Task> make_task(Context& context, const WriteValue& write);
std::unique_ptr<Task> make_task(Context& context, const WaitValue& wait);

}  // namespace verbatim::gpu
