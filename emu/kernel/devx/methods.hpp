// The uverbs methods through which libmlx5 uses DEVX. uverbs/dispatch.cpp calls them. The three `run_`
// methods carry firmware commands, which command.hpp describes.
#pragma once

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::devx {

void run_general_command(uverbs::Context& context, uverbs::Ioctl& ioctl);
void run_create_command(uverbs::Context& context, uverbs::Ioctl& ioctl);
// Serves both the modify method and the query method, whose attributes have the same IDs.
void run_object_command(uverbs::Context& context, uverbs::Ioctl& ioctl);
void destroy_devx_object(uverbs::Context& context, uverbs::Ioctl& ioctl);

void register_umem(uverbs::Context& context, uverbs::Ioctl& ioctl);
void deregister_umem(uverbs::Context& context, uverbs::Ioctl& ioctl);

void query_eqn(uverbs::Context& context, uverbs::Ioctl& ioctl);
void open_event_channel(uverbs::Context& context, uverbs::Ioctl& ioctl);
void subscribe_to_events(uverbs::Context& context, uverbs::Ioctl& ioctl);

}  // namespace verbatim::kernel::devx
