// Loads, stores, atomics and fences. Memory is sequentially consistent here, so a fence only takes time, and
// tells the checker.
#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/isa/float_format.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/memory/memory_port.hpp"
#include "emu/memory/sparse_fill.hpp"

namespace verbatim::gpu::isa {
namespace {

using u64 = std::uint64_t;

Address address_of(Warp& warp, const Instruction& instruction, unsigned lane) {
  return in_window(instruction.window, warp.row(instruction.base)[lane] + instruction.offset);
}

// Whether all the lanes name one place.
bool is_broadcast(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Row& bases = warp.row(instruction.base);
  u64 differences = 0;
  if (lanes == kAllLanes) {
    differences = all_same(bases) ? 0 : 1;
  } else {
    for_each_lane(lanes, [&](unsigned lane) { differences |= bases[lane] ^ bases[first_of(lanes)]; });
  }
  return differences == 0 && window_of(address_of(warp, instruction, first_of(lanes))) != Window::kLocal;
}

template <class T>
void load(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  const std::size_t size = sizeof(T) * instruction.count;
  if (const std::byte* bytes = port.coalesce(lanes, size, false)) {
    for (unsigned at = 0; at < instruction.count; ++at) {
      for (std::size_t offset = at * sizeof(T); u64 & value : warp.row(instruction.out[at])) {
        T element;
        std::memcpy(&element, bytes + std::exchange(offset, offset + size), sizeof element);
        value = to_bits(element);
      }
    }
    return;
  }
  const auto load_for = [&](Lanes readers) {
    std::array<T, 4> values;
    port.load(readers, address_of(warp, instruction, first_of(readers)),
              std::as_writable_bytes(std::span(values).first(instruction.count)));
    for (unsigned at = 0; at < instruction.count; ++at) {
      Row& out = warp.row(instruction.out[at]);
      for_lanes_at_once(readers, [&](unsigned lane) { out[lane] = to_bits(values[at]); });
    }
  };
  if (is_broadcast(warp, instruction, lanes)) return load_for(lanes);
  for_each_lane(lanes, [&](unsigned lane) { load_for(1U << lane); });
}

template <class T>
void store(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  const std::size_t size = sizeof(T) * instruction.count;
  if (std::byte* bytes = port.coalesce(lanes, size, true)) {
    // Zeros over zeros would only commit the page.
    const auto is_zero = [&](Slot slot) { return warp.row(slot)[0] == 0 && all_same(warp.row(slot)); };
    if (std::all_of(instruction.in.begin(), instruction.in.begin() + instruction.count, is_zero) &&
        memory::is_zero({bytes, size * kWarpSize}))
      return;
    for (unsigned at = 0; at < instruction.count; ++at) {
      for (std::size_t offset = at * sizeof(T); const u64 value : warp.row(instruction.in[at])) {
        const T element = from_bits<T>(value);
        std::memcpy(bytes + std::exchange(offset, offset + size), &element, sizeof element);
      }
    }
    return;
  }
  for_each_lane(lanes, [&](unsigned lane) {
    std::array<T, 4> values;
    for (unsigned at = 0; at < instruction.count; ++at)
      values[at] = from_bits<T>(warp.row(instruction.in[at])[lane]);
    port.store(lane, address_of(warp, instruction, lane),
               std::as_bytes(std::span(values).first(instruction.count)));
  });
}

void atomic(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  for_each_lane(lanes, [&](unsigned lane) {
    const Address address = address_of(warp, instruction, lane);
    u64 old = 0;
    port.load(1U << lane, address, std::as_writable_bytes(std::span(&old, 1)).first(instruction.size));
    const u64 next =
        instruction.combine(old, warp.row(instruction.in[0])[lane], warp.row(instruction.in[1])[lane]);
    // One that changes nothing, such as a failed compare-and-swap, is only a read.
    if (std::memcmp(&old, &next, instruction.size) != 0) {
      port.store(lane, address, std::as_bytes(std::span(&next, 1)).first(instruction.size));
    }
    warp.row(instruction.out[0])[lane] = old;
  });
}

// From shared to global memory. It completes at once, because BlueFlame senders never commit or wait.
void bulk_copy(Warp& warp, const Instruction& instruction, Lanes lanes) {
  constexpr std::size_t kUnit = 16;
  MemoryPort port(warp, instruction);
  for_each_lane(lanes, [&](unsigned lane) {
    const Address from =
        in_window(Window::kShared, warp.row(instruction.in[0])[lane] + warp.row(instruction.in[1])[lane]);
    const Address to = address_of(warp, instruction, lane);
    const auto size = static_cast<std::uint32_t>(warp.row(instruction.in[2])[lane]);
    for (std::uint32_t done = 0; done < size; done += kUnit) {
      std::array<std::byte, kUnit> bytes;
      port.load(1U << lane, from + done, bytes);
      port.store(lane, to + done, bytes);
    }
  });
}

void nothing(Warp& /*warp*/, const Instruction& /*instruction*/, Lanes /*lanes*/) {}

void fence(Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (instruction.access.releases()) warp.note_release(lanes, instruction.access.scope);
}

using Semantics = AccessType::Semantics;

Scope take_scope(Decoder& decoder, Scope otherwise) {
  if (decoder.take("cta")) return Scope::kBlock;
  if (decoder.take("cluster")) return Scope::kCluster;
  if (decoder.take("sys")) return Scope::kSystem;
  return decoder.take_any({"gpu", "gl"}).empty() ? otherwise : Scope::kGpu;
}

Semantics take_semantics(Decoder& decoder, Semantics otherwise) {
  if (decoder.take("relaxed")) return Semantics::kRelaxed;
  if (decoder.take("acquire")) return Semantics::kAcquire;
  if (decoder.take("release")) return Semantics::kRelease;
  return decoder.take_any({"acq_rel", "sc"}).empty() ? otherwise : Semantics::kAcquireRelease;
}

// Only a release waits for earlier stores.
Instruction& emit_fence(Decoder& decoder, const AccessType& type) {
  const Profile& profile = decoder.profile();
  Instruction& instruction = decoder.emit(&fence);
  instruction.access = type;
  instruction.cost = profile.block_fence;
  if (type.releases() && type.scope >= Scope::kGpu)
    instruction.cost = type.scope == Scope::kGpu ? profile.gpu_fence : profile.system_fence;
  return instruction;
}

AccessType take_access_type(Decoder& decoder, AccessType::Kind kind) {
  // A volatile access counts as relaxed, at system scope. So do the three that bypass the L1 cache, which is
  // how code polled before PTX had a memory model.
  const bool legacy = decoder.take("volatile");
  const bool uncached = !decoder.take_any({"cv", "cg", "wt"}).empty();
  const bool strong = decoder.take("mmio") || legacy || uncached || kind == AccessType::Kind::kAtomic;
  AccessType type{kind, take_semantics(decoder, strong ? Semantics::kRelaxed : Semantics::kWeak)};
  if (type.is_strong()) type.scope = take_scope(decoder, legacy || uncached ? Scope::kSystem : Scope::kGpu);
  decoder.take("weak");
  decoder.take_any({"ca", "cs", "lu", "wb"});
  decoder.take("nc");
  decoder.ignore_prefixed("L1::");
  decoder.ignore_prefixed("L2::");
  return type;
}

// A release waits for earlier stores before its own appears.
Instruction& emit_access(Decoder& decoder, Instruction::Execute execute, AccessType::Kind kind,
                         std::size_t address_operand) {
  const AccessType type = take_access_type(decoder, kind);
  if (type.releases()) emit_fence(decoder, {AccessType::Kind::kFence, Semantics::kRelease, type.scope});

  Window window = Window::kGlobal;
  if (!decoder.take_any({"shared", "shared::cta"}).empty()) window = Window::kShared;
  if (decoder.take("local")) window = Window::kLocal;
  decoder.take_any({"global", "const", "param", "param::entry", "param::func"});
  const ptx::Operand& address = decoder.operand(address_operand);
  if (address.kind != ptx::Operand::Kind::kAddress) Decoder::refuse("the form of its address");
  Slot base = decoder.constant(0);
  u64 offset = address.value;
  if (!address.name.empty()) {
    const Translator::Symbol symbol = decoder.translator().find(address.name);
    base = symbol.slot;
    offset += symbol.offset;
    if (window == Window::kGlobal) window = symbol.window;
  }

  Instruction& instruction = decoder.emit(execute);
  instruction.window = window;
  instruction.base = base;
  instruction.offset = offset;
  instruction.access = type;
  instruction.visible = type.is_strong();
  instruction.cost = decoder.profile().store;
  return instruction;
}

void decode_transfer(Decoder& decoder, bool loads) {
  const Type type = decoder.take_type();
  const std::string_view vector = decoder.take_any({"v2", "v4"});
  const auto values = decoder.items(loads ? 0 : 1);
  std::size_t count = vector.empty() ? 1 : static_cast<std::size_t>(vector[1] - '0');
  if (values.size() != count || (type.size == 16 && count > 1)) Decoder::refuse("the number of values");
  std::array<Slot, 4> slots{};
  if (type.size == 16) {
    slots = {decoder.wide_register(values[0]), decoder.wide_register(values[0]) + 1};
    count = 2;
  } else {
    for (std::size_t at = 0; at < count; ++at) {
      slots.at(at) = loads ? decoder.destination(values[at]) : decoder.source(values[at], type.name);
    }
  }
  const auto choose = [&]<class T>(T) { return loads ? &load<T> : &store<std::make_unsigned_t<T>>; };
  const auto byte = type.is_signed() ? choose(std::int8_t{}) : choose(std::uint8_t{});
  const Type bits{type.is_signed() ? "s" : "u", std::min(type.size, 8U)};
  Instruction& instruction =
      emit_access(decoder, type.size == 1 ? byte : with_integer(bits, choose),
                  loads ? AccessType::Kind::kLoad : AccessType::Kind::kStore, loads ? 1 : 0);
  (loads ? instruction.out : instruction.in) = slots;
  instruction.count = static_cast<std::uint8_t>(count);
}

template <class T>
Instruction::Combine atomic_operation(std::string_view name) {
  if (name == "add") return [](u64 old, u64 b, u64) { return old + b; };
  if (name == "and") return [](u64 old, u64 b, u64) { return old & b; };
  if (name == "or") return [](u64 old, u64 b, u64) { return old | b; };
  if (name == "xor") return [](u64 old, u64 b, u64) { return old ^ b; };
  if (name == "exch") return [](u64, u64 b, u64) { return b; };
  if (name == "cas")
    return [](u64 old, u64 b, u64 c) { return from_bits<T>(old) == from_bits<T>(b) ? c : old; };
  if (name == "min") return [](u64 old, u64 b, u64) { return from_bits<T>(b) < from_bits<T>(old) ? b : old; };
  if (name == "max") return [](u64 old, u64 b, u64) { return from_bits<T>(b) > from_bits<T>(old) ? b : old; };
  if (name == "inc")
    return [](u64 old, u64 b, u64) { return from_bits<T>(old) >= from_bits<T>(b) ? 0 : old + 1; };
  if (name != "dec") Decoder::refuse("its operation");
  return [](u64 old, u64 b, u64) { return old == 0 || from_bits<T>(old) > from_bits<T>(b) ? b : old - 1; };
}

void decode_atomic(Decoder& decoder, bool has_result) {
  const std::string_view name =
      decoder.take_any({"add", "and", "or", "xor", "exch", "cas", "min", "max", "inc", "dec"});
  const Type type = decoder.take_type();
  decoder.take("noftz");
  const auto combine = type.is_float() && name == "add"
                           ? float_addition(type)
                           : with_integer(type, [&]<class T>(T) { return atomic_operation<T>(name); });
  const std::size_t address = has_result ? 1 : 0;
  const Slot b = decoder.source(address + 1, type.name);
  const Slot c = name == "cas" ? decoder.source(address + 2, type.name) : b;
  const Slot result = has_result ? decoder.destination(0) : Instruction::kDiscard;
  Instruction& instruction = emit_access(decoder, &atomic, AccessType::Kind::kAtomic, address);
  instruction.in = {b, c};
  instruction.out = {result};
  instruction.size = static_cast<std::uint8_t>(type.size);
  instruction.combine = combine;
}

void decode_bulk_copy(Decoder& decoder) {
  if (!decoder.take("async") || !decoder.take("bulk")) Decoder::refuse();
  if (decoder.take("commit_group") || decoder.take("wait_group")) {
    decoder.take("read");
    decoder.emit(&nothing);
    return;
  }
  if (!decoder.take("bulk_group") || !decoder.take("shared::cta")) Decoder::refuse("its direction");
  const ptx::Operand& from = decoder.operand(1);
  const std::array<Slot, 4> in{decoder.translator().find(from.name).slot, decoder.constant(from.value),
                               decoder.source(2)};
  Instruction& instruction = emit_access(decoder, &bulk_copy, AccessType::Kind::kStore, 0);
  instruction.access = {AccessType::Kind::kStore, Semantics::kRelaxed, Scope::kSystem,
                        AccessType::Proxy::kAsync};
  instruction.in = in;
  instruction.visible = true;
}

void decode_fence(Decoder& decoder) {
  AccessType type{AccessType::Kind::kFence, take_semantics(decoder, Semantics::kAcquireRelease),
                  take_scope(decoder, Scope::kGpu)};
  if (decoder.take("proxy")) {
    type.semantics = Semantics::kWeak;
    type.proxy = decoder.take_any({"async", "alias"}) == "alias" ? AccessType::Proxy::kAlias
                                                                 : AccessType::Proxy::kAsync;
    decoder.take_any({"global", "shared::cta"});
  }
  emit_fence(decoder, type);
}

}  // namespace

bool decode_memory(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "ld" || name == "ldu" || name == "st") {
    decode_transfer(decoder, name != "st");
  } else if (name == "atom" || name == "red") {
    decode_atomic(decoder, name == "atom");
  } else if (name == "fence" || name == "membar") {
    decode_fence(decoder);
  } else if (name == "cp") {
    decode_bulk_copy(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
