#include "emu/gpu/isa/memory_operand.hpp"

namespace verbatim::gpu::isa {
namespace {

using Semantics = AccessType::Semantics;

void execute_fence(Warp& warp, const Instruction& instruction, LaneMask active) {
  if (instruction.access.is_release()) warp.report_release(active, instruction.access.scope);
}

// Only a release has to wait for earlier stores, so every other fence is as cheap as one at block scope.
Time fence_cost(const Profile& profile, const AccessType& type) {
  if (type.is_release() && type.scope == Scope::kSystem) return profile.system_fence_time;
  if (type.is_release() && type.scope == Scope::kGpu) return profile.gpu_fence_time;
  return profile.block_fence_time;
}

AccessType consume_access_type(Decoder& decoder, AccessType::Kind kind) {
  // PTX treats a volatile access as relaxed at system scope. The cache operators that bypass L1 are treated
  // in the same way here, because code polled with them before PTX had a memory model.
  const bool is_volatile = decoder.consume("volatile");
  const bool bypasses_l1 = !decoder.consume_one_of({"cv", "cg", "wt"}).empty();
  const bool is_mmio = decoder.consume("mmio");
  const bool is_strong_by_default =
      is_volatile || bypasses_l1 || is_mmio || kind == AccessType::Kind::kAtomic;
  const Semantics default_semantics = is_strong_by_default ? Semantics::kRelaxed : Semantics::kWeak;
  const Scope default_scope = is_volatile || bypasses_l1 ? Scope::kSystem : Scope::kGpu;
  AccessType type{.kind = kind, .semantics = consume_semantics(decoder, default_semantics)};
  if (type.is_strong()) type.scope = consume_scope(decoder, default_scope);
  decoder.consume("weak");
  // The virtual GPU has no caches, so the other cache hints have no effect.
  decoder.consume_one_of({"ca", "cs", "lu", "wb"});
  decoder.consume("nc");
  decoder.consume_all_with_prefix("L1::");
  decoder.consume_all_with_prefix("L2::");
  return type;
}

// Addresses in the .global, .const and .param spaces are already generic addresses on the virtual GPU. They
// get Window::kGlobal, which leaves an address as it is.
Window consume_state_space(Decoder& decoder) {
  Window window = Window::kGlobal;
  if (!decoder.consume_one_of({"shared", "shared::cta"}).empty()) window = Window::kShared;
  if (decoder.consume("local")) window = Window::kLocal;
  decoder.consume_one_of({"global", "const", "param", "param::entry", "param::func"});
  return window;
}

}  // namespace

Scope consume_scope(Decoder& decoder, Scope fallback) {
  if (decoder.consume("cta")) return Scope::kBlock;
  if (decoder.consume("cluster")) return Scope::kCluster;
  if (decoder.consume("sys")) return Scope::kSystem;
  if (decoder.consume("gpu") || decoder.consume("gl")) return Scope::kGpu;
  return fallback;
}

Semantics consume_semantics(Decoder& decoder, Semantics fallback) {
  if (decoder.consume("relaxed")) return Semantics::kRelaxed;
  if (decoder.consume("acquire")) return Semantics::kAcquire;
  if (decoder.consume("release")) return Semantics::kRelease;
  if (decoder.consume("acq_rel") || decoder.consume("sc")) return Semantics::kAcquireRelease;
  return fallback;
}

void emit_fence(Decoder& decoder, const AccessType& type) {
  Instruction& instruction = decoder.emit(&execute_fence);
  instruction.access = type;
  instruction.cost = fence_cost(decoder.profile(), type);
}

Instruction& emit_memory_access(Decoder& decoder, Instruction::Execute execute, AccessType::Kind kind,
                                std::size_t address_operand) {
  const AccessType type = consume_access_type(decoder, kind);
  // A release waits for earlier stores before its own store becomes visible, so it begins with a fence.
  if (type.is_release())
    emit_fence(decoder,
               {.kind = AccessType::Kind::kFence, .semantics = Semantics::kRelease, .scope = type.scope});

  Window window = consume_state_space(decoder);
  const ptx::Operand& address = decoder.operand(address_operand);
  if (address.kind != ptx::Operand::Kind::kAddress) Decoder::reject("the form of its address");
  Slot base = decoder.constant(0);
  std::uint64_t offset = address.value;
  if (!address.name.empty()) {
    const Symbol symbol = decoder.translator().find_symbol(address.name);
    base = symbol.slot;
    offset += symbol.address_offset;
    if (window == Window::kGlobal) window = symbol.window;
  }

  Instruction& instruction = decoder.emit(execute);
  instruction.window = window;
  instruction.address_base = base;
  instruction.address_offset = offset;
  instruction.access = type;
  instruction.needs_exact_time = type.is_strong();
  instruction.cost = decoder.profile().memory_issue_time;
  return instruction;
}

}  // namespace verbatim::gpu::isa
