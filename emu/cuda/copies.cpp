// Copies, fills, and a stream's waits for and writes of values. When the host waits is as in the runtime
// manual's "API synchronization behavior".
#include "emu/cuda/session.hpp"
#include "emu/gpu/scheduling/copy_engine.hpp"

namespace verbatim::cuda {
namespace {

// What lies at one end of a copy.
struct End {
  bool known = false;  // to CUDA, unlike pageable memory
  bool on_gpu = false;
  bool sync_memops = false;
};

std::uint64_t extent_of(std::uint64_t width, std::uint64_t rows, std::uint64_t pitch) {
  std::uint64_t extent = 0;
  require((rows == 1 || width <= pitch) && !__builtin_mul_overflow(rows - 1, pitch, &extent) &&
          !__builtin_add_overflow(extent, width, &extent));
  return extent;
}

// It may run through several neighbouring mappings of a reservation.
End check_end(Session& session, Address address, std::uint64_t size) {
  const memory::AddressSpace& space = session.client.space();
  const gpu::Mapping* const first = session.memory->find(address);
  if (first == nullptr || !first->memory) {
    require((first != nullptr || space.find(address, 1) == nullptr) && space.reachable(address, size));
    return {.known = space.find(address, size) != nullptr};
  }
  for (const gpu::Mapping* next = first; next->address + next->size - address < size;) {
    next = session.memory->find(next->address + next->size);
    require(next != nullptr && first->kind == gpu::Mapping::Kind::kVirtual && next->kind == first->kind);
  }
  const memory::Region& region = *space.find(address, 1);
  require(!region.on_gpu || !region.rights || region.rights->readers != 0);
  return {true, region.on_gpu, first->sync_memops};
}

bool has_sync_memops(const Context& context) {
  constexpr std::uint32_t kFlag = 0x80;  // CU_CTX_SYNC_MEMOPS
  return (context.flags & kFlag) != 0;
}

std::shared_ptr<const std::vector<std::byte>> stage(Session& session, const gpu::Copy& copy) {
  auto bytes = std::make_shared<std::vector<std::byte>>(copy.width * copy.rows);
  for (std::uint64_t row = 0; row < copy.rows; ++row) {
    require(session.client.space().read(copy.from + row * copy.from_pitch,
                                        std::span(*bytes).subspan(row * copy.width, copy.width),
                                        gpu::kCopyEngine));
  }
  return bytes;
}

void serve(Caller& caller, request::Copy& call) {
  Session& session = caller.session;
  const Context& context = context_of(caller, call.target);
  if (call.width == 0 || call.rows == 0) return require(call.target.stream != 0);
  const End to = check_end(session, call.to, extent_of(call.width, call.rows, call.to_pitch));
  const End from = check_end(session, call.from, extent_of(call.width, call.rows, call.from_pitch));
  const bool runs_now = call.target.stream != 0 && !caller.stream(call.target.stream).capture;
  if (call.synchronous != 0 && !runs_now)
    refuse_in(*caller.stream(call.target.stream).capture, request::kCaptureUnsupported);
  const bool within_gpus =
      to.on_gpu && from.on_gpu && !to.sync_memops && !from.sync_memops && !has_sync_memops(context);
  const bool waits = call.synchronous != 0 ? !within_gpus : !to.known;
  gpu::Copy copy{call.to, call.from, call.width, call.rows, call.to_pitch, call.from_pitch};
  if (runs_now && !waits && !from.known) copy.staged = stage(session, copy);
  const gpu::Marker done = submit(caller, call.target, copy);
  if (waits) caller.wait_in(context, done);
}

void serve(Caller& caller, request::Fill& call) {
  const Context& context = context_of(caller, call.target);
  if (call.width == 0 || call.rows == 0) return require(call.target.stream != 0);
  const End to = check_end(caller.session, call.to, extent_of(call.width, call.rows, call.pitch));
  require(to.known);
  const gpu::Marker done =
      submit(caller, call.target, gpu::Fill{call.to, call.pattern, call.width, call.rows, call.pitch});
  if (call.synchronous != 0 && (!to.on_gpu || to.sync_memops || has_sync_memops(context)))
    caller.wait_in(context, done);
}

void check_word(Session& session, Address address, std::uint32_t size) {
  require((size == 4 || size == 8) && address % size == 0 && check_end(session, address, size).known);
}

void serve(Caller& caller, request::WriteValue& call) {
  check_word(caller.session, call.address, call.size);
  submit(caller, call.target, gpu::WriteValue{call.address, call.value, call.size});
}

void serve(Caller& caller, request::WaitValue& call) {
  using Condition = gpu::WaitValue::Condition;
  check_word(caller.session, call.address, call.size);
  require(call.condition <= static_cast<std::uint32_t>(Condition::kNor));
  submit(caller, call.target,
         gpu::WaitValue{call.address, call.value, call.size, static_cast<Condition>(call.condition)});
}

}  // namespace

std::vector<Handler> copy_handlers() {
  return {
      handler<request::Copy>(serve),
      handler<request::Fill>(serve),
      handler<request::WriteValue>(serve),
      handler<request::WaitValue>(serve),
  };
}

}  // namespace verbatim::cuda
