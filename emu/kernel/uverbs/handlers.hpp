// The handlers of the uverbs methods and commands, listed by the file that defines them. Each reads its
// arguments from the ioctl, writes its results back to it, and throws nic::CommandError on failure. The
// tables in dispatch.cpp select a handler for each ioctl. In Linux's attribute names, CORE is the part of a
// command that all drivers share, and UHW is the part that is specific to mlx5.
#pragma once

#include <cstdint>

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {

// device.cpp
void get_context(Context& context, Ioctl& ioctl);
void query_context(Context& context, Ioctl& ioctl);
void query_device(Context& context, Ioctl& ioctl);
void query_port(Context& context, Ioctl& ioctl);
void query_mlx5_port(Context& context, Ioctl& ioctl);
void query_gid_entry(Context& context, Ioctl& ioctl);
void query_gid_table(Context& context, Ioctl& ioctl);
void open_async_event_file(Context& context, Ioctl& ioctl);
void allocate_uar(Context& context, Ioctl& ioctl);
void destroy_uar(Context& context, Ioctl& ioctl);

// memory.cpp
void allocate_pd(Context& context, Ioctl& ioctl);
void query_pd(Context& context, Ioctl& ioctl);
void register_mr(Context& context, Ioctl& ioctl);
void register_dma_buf_mr(Context& context, Ioctl& ioctl);
void reregister_mr(Context& context, Ioctl& ioctl);
void query_mr(Context& context, Ioctl& ioctl);
void allocate_mw(Context& context, Ioctl& ioctl);

// cq.cpp
void create_completion_channel(Context& context, Ioctl& ioctl);
void create_cq(Context& context, Ioctl& ioctl);
void resize_cq(Context& context, Ioctl& ioctl);

// qp.cpp
void create_qp(Context& context, Ioctl& ioctl);
void query_qp(Context& context, Ioctl& ioctl);
void attach_multicast(Context& context, Ioctl& ioctl);
void detach_multicast(Context& context, Ioctl& ioctl);

// modify_qp.cpp
void modify_qp(Context& context, Ioctl& ioctl);
void create_ah(Context& context, Ioctl& ioctl);

// srq.cpp
void create_srq(Context& context, Ioctl& ioctl);
void modify_srq(Context& context, Ioctl& ioctl);
void query_srq(Context& context, Ioctl& ioctl);

// xrc.cpp
void open_xrcd(Context& context, Ioctl& ioctl);
void open_qp(Context& context, Ioctl& ioctl);

// The functions below are steps that several handlers share.

// Creates an XRC target QP in the given domain (xrc.cpp). The caller adds it to the object table.
Object create_xrc_target(Context& context, Handle xrcd);
// Returns the QP that a handle names (qp.cpp).
const nic::QueuePair& get_qp(Context& context, Handle handle);
// Destroys the object whose handle is in the attribute `handle_id` (dispatch.cpp).
void destroy_object(Context& context, Ioctl& ioctl, ObjectKind kind, Ioctl::AttributeId handle_id);

}  // namespace verbatim::kernel::uverbs
