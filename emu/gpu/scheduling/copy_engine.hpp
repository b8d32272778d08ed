// The operations that need no multiprocessor.
#pragma once

#include <memory>

#include "emu/gpu/scheduling/operation.hpp"
#include "emu/gpu/scheduling/tasks.hpp"

namespace verbatim::gpu {

class Context;

inline constexpr memory::Actor kCopyEngine{memory::Actor::Kind::kCopyEngine};

std::unique_ptr<Task> make_task(Context& context, const Nothing& nothing);
std::unique_ptr<Task> make_task(Context& context, const Copy& copy);
std::unique_ptr<Task> make_task(Context& context, const Fill& fill);
std::unique_ptr<Task> make_task(Context& context, const WriteValue& write);
std::unique_ptr<Task> make_task(Context& context, const WaitValue& wait);

}  // namespace verbatim::gpu
