// Copies, fills (memset), and the stream operations that write a word or wait for one. The host waits for a
// copy or a fill when the CUDA runtime manual's "API synchronization behavior" says that it does.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include "emu/cuda/handlers.hpp"
#include "emu/gpu/scheduling/copy_engine.hpp"

namespace verbatim::protocol::cuda {

// Copies `rows` rows of `width` bytes. A pitch is the distance in bytes from one row's start to the next.
struct Copy {
  Target target;
  Address destination;
  Address source;
  std::uint64_t width;
  std::uint64_t rows;
  std::uint64_t destination_pitch;
  std::uint64_t source_pitch;
  Flag is_synchronous;  // The call's name lacks the suffix Async.
};
struct Fill {
  Target target;
  Address destination;
  std::uint32_t pattern;  // An element of 1 or 2 bytes is repeated to fill these 4 bytes.
  std::uint64_t width;
  std::uint64_t rows;
  std::uint64_t pitch;
  Flag is_synchronous;
};
struct WriteValue {
  Target target;
  Address address;
  std::uint64_t value;
  std::uint32_t size;  // 4 or 8 bytes.
};
struct WaitValue {
  Target target;
  Address address;
  std::uint64_t value;
  std::uint32_t size;
  std::uint32_t condition;  // As in CUstreamWaitValue_flags.
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// The kind of memory that an operation reads or writes.
struct BufferKind {
  bool is_pageable = false;  // Ordinary host memory, which CUDA has neither allocated nor registered.
  bool is_on_gpu = false;
  bool has_sync_memops = false;  // See CU_POINTER_ATTRIBUTE_SYNC_MEMOPS.
};

// The bytes from the start of the first row to the end of the last.
std::uint64_t extent_bytes(std::uint64_t width, std::uint64_t rows, std::uint64_t pitch) {
  require(rows == 1 || width <= pitch);
  std::uint64_t extent = 0;
  require(!__builtin_mul_overflow(rows - 1, pitch, &extent));
  require(!__builtin_add_overflow(extent, width, &extent));
  return extent;
}

// Returns the kind of memory in a range. It fails the call unless a copy engine may access the whole range.
BufferKind check_buffer(Session& session, Address address, std::uint64_t size) {
  const memory::AddressSpace& space = session.client.space();
  const gpu::Mapping* const first = session.memory->find(address);
  if (first == nullptr || !first->memory) {
    // The range is in the process's own memory, which may have been registered. An address that has a region
    // in the simulator but no CUDA mapping is refused.
    require(first != nullptr || space.find(address, 1) == nullptr);
    require(space.is_accessible(address, size));
    return {.is_pageable = space.find(address, size) == nullptr};
  }
  // Only mappings from cuMemMap let a range continue into the adjacent mapping.
  const gpu::Mapping* last = first;
  while (last->address + last->size - address < size) {
    last = session.memory->find(last->address + last->size);
    require(last != nullptr && first->kind == gpu::Mapping::Kind::kVirtual && last->kind == first->kind);
  }
  const memory::Region& region = *space.find(address, 1);
  // If the GPU memory has access rights, as after cuMemMap, some GPU must have been granted access.
  if (region.on_gpu && region.permissions) require(region.permissions->readers != 0);
  return {.is_on_gpu = region.on_gpu, .has_sync_memops = first->sync_memops};
}

// Whether a synchronous call that uses this buffer must wait for its operation. Within GPU memory it need
// not, unless the buffer or the context has SYNC_MEMOPS set.
bool makes_host_wait(const BufferKind& buffer, const Context& context) {
  constexpr std::uint32_t kContextSyncMemops = 0x80;  // CU_CTX_SYNC_MEMOPS
  return !buffer.is_on_gpu || buffer.has_sync_memops || (context.flags & kContextSyncMemops) != 0;
}

// Reads the source now, as CUDA does with pageable memory, so that the program may reuse it when the call
// returns.
std::shared_ptr<const std::vector<std::byte>> stage_source(Session& session, const gpu::Copy& copy) {
  auto bytes = std::make_shared<std::vector<std::byte>>(copy.width_bytes * copy.rows);
  for (std::uint64_t row = 0; row < copy.rows; ++row) {
    const std::span<std::byte> staged_row =
        std::span(*bytes).subspan(row * copy.width_bytes, copy.width_bytes);
    require(session.client.space().read(copy.source + row * copy.source_pitch, staged_row,
                                        gpu::kCopyEngineActor));
  }
  return bytes;
}

void copy_memory(Call& call, requests::Copy& request) {
  Session& session = call.session;
  const Context& context = target_context(call, request.target);
  const bool targets_stream = request.target.is_stream();
  // An empty copy does nothing in a stream, and is invalid as a graph node.
  if (request.width == 0 || request.rows == 0) return require(targets_stream);
  const BufferKind destination = check_buffer(
      session, request.destination, extent_bytes(request.width, request.rows, request.destination_pitch));
  const BufferKind source =
      check_buffer(session, request.source, extent_bytes(request.width, request.rows, request.source_pitch));
  const bool becomes_node = !targets_stream || call.stream(request.target.stream).capture != nullptr;
  if (request.is_synchronous != 0 && becomes_node)
    fail_and_invalidate(*call.stream(request.target.stream).capture, Status::kCaptureUnsupported);
  // Even an asynchronous copy waits if it writes to pageable memory.
  const bool host_waits = request.is_synchronous != 0
                              ? makes_host_wait(destination, context) || makes_host_wait(source, context)
                              : destination.is_pageable;
  gpu::Copy copy{.destination = request.destination,
                 .source = request.source,
                 .width_bytes = request.width,
                 .rows = request.rows,
                 .destination_pitch = request.destination_pitch,
                 .source_pitch = request.source_pitch};
  if (source.is_pageable && !becomes_node && !host_waits) copy.staged_rows = stage_source(session, copy);
  const gpu::Marker done = submit(call, request.target, copy);
  if (host_waits) call.synchronize(context, done);
}

void fill_memory(Call& call, requests::Fill& request) {
  const Context& context = target_context(call, request.target);
  // An empty fill does nothing in a stream, and is invalid as a graph node.
  if (request.width == 0 || request.rows == 0) return require(request.target.is_stream());
  const BufferKind destination = check_buffer(call.session, request.destination,
                                              extent_bytes(request.width, request.rows, request.pitch));
  require(!destination.is_pageable);
  const gpu::Fill fill{.destination = request.destination,
                       .pattern = request.pattern,
                       .width_bytes = request.width,
                       .rows = request.rows,
                       .pitch = request.pitch};
  const gpu::Marker done = submit(call, request.target, fill);
  if (request.is_synchronous != 0 && makes_host_wait(destination, context)) call.synchronize(context, done);
}

void check_word(Session& session, Address address, std::uint32_t size) {
  require((size == 4 || size == 8) && address % size == 0);
  require(!check_buffer(session, address, size).is_pageable);
}

void write_value(Call& call, requests::WriteValue& request) {
  check_word(call.session, request.address, request.size);
  submit(call, request.target, gpu::WriteValue{request.address, request.value, request.size});
}

void wait_value(Call& call, requests::WaitValue& request) {
  using Condition = gpu::WaitValue::Condition;
  check_word(call.session, request.address, request.size);
  require(request.condition <= static_cast<std::uint32_t>(Condition::kNor));
  const auto condition = static_cast<Condition>(request.condition);
  submit(call, request.target, gpu::WaitValue{request.address, request.value, request.size, condition});
}

}  // namespace

std::vector<Handler> copy_handlers() {
  return {
      make_handler(copy_memory),
      make_handler(fill_memory),
      make_handler(write_value),
      make_handler(wait_value),
  };
}

}  // namespace verbatim::cuda
