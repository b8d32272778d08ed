// Function calls: call and ret. This file also implements vprintf and __assertfail, the two functions that
// the CUDA runtime provides to kernels. Arguments and results are .param variables in the local memory of the
// caller's and the callee's frames.
#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/context.hpp"
#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/printf.hpp"
#include "emu/gpu/memory/memory_port.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu::isa {
namespace {

// The parameters, or the results, on one side of a call.
struct FrameVariables {
  const Frame& frame;
  const std::vector<ByteRange>& ranges;
};

const CallLayout& call_site_of(const Instruction& call) {
  return call.function->call_sites[call.table_index];
}

// Copies parameters into the callee's frame, or results back. The PTX may be malformed, so the two sides may
// disagree about the number and sizes of the variables.
void copy_variables(Warp& warp, LaneMask lanes, const FrameVariables& source,
                    const FrameVariables& destination) {
  for (std::size_t index = 0; index < std::min(source.ranges.size(), destination.ranges.size()); ++index) {
    const u32 source_offset = source.frame.local_offset + source.ranges[index].offset;
    const u32 destination_offset = destination.frame.local_offset + destination.ranges[index].offset;
    const u32 size = std::min(source.ranges[index].size, destination.ranges[index].size);
    for_each_lane(lanes, [&](unsigned lane) {
      std::byte* const local_memory = warp.writable_local_memory(lane).data();
      std::copy_n(local_memory + source_offset, size, local_memory + destination_offset);
    });
  }
}

LinkedFunction& link_callee(Warp& warp, Address address, unsigned lane) {
  LoadedKernel& kernel = warp.block().launch().kernel();
  const ptx::Definition* callee = kernel.loader().function_at(address);
  if (callee != nullptr && !callee->function->is_kernel) return kernel.link(*callee);
  warp.throw_if_undefined_symbol(address, lane);
  throw Fault{.kind = Fault::Kind::kIllegalAddress,
              .message = "the target of a call is not a device function that this kernel can reach",
              .lane = lane};
}

// Splits the lanes into groups that have equal values, and calls visit(group, value) for each group.
template <class Visit>
void for_each_distinct_value(const LaneValues& values, LaneMask lanes, Visit visit) {
  while (lanes != 0) {
    const u64 value = values[first_lane_of(lanes)];
    const LaneMask group = filter_lanes(lanes, [&](unsigned lane) { return values[lane] == value; });
    visit(group, value);
    lanes &= ~group;
  }
}

// In an indirect call, each lane may have a different callee.
void execute_call(Warp& warp, const Instruction& instruction, LaneMask active) {
  for_each_distinct_value(warp.values(instruction.inputs[0]), active, [&](LaneMask group, Address address) {
    const Frame& callee = warp.call(group, link_callee(warp, address, first_lane_of(group)));
    copy_variables(warp, group, {.frame = warp.frame(), .ranges = call_site_of(instruction).parameters},
                   {.frame = callee, .ranges = callee.function->own_layout.parameters});
  });
}

// The lanes may have come from different call sites in the caller.
void execute_return(Warp& warp, const Instruction& instruction, LaneMask active) {
  const Frame& caller = *warp.frame().caller;
  for_each_distinct_value(warp.values(kReturnAddress), active, [&](LaneMask group, u64 return_address) {
    const Instruction& call = caller.function->code[return_address - 1];
    copy_variables(warp, group, {.frame = warp.frame(), .ranges = instruction.function->own_layout.results},
                   {.frame = caller, .ranges = call_site_of(call).results});
    warp.return_from_call(group);
  });
}

// Returns an argument of a call to a built-in function, or 0 if the call has too few arguments.
u64 read_call_argument(Warp& warp, const Instruction& call, unsigned lane, std::size_t index) {
  const std::vector<ByteRange>& parameters = call_site_of(call).parameters;
  u64 value = 0;
  if (index >= parameters.size()) return value;
  const std::byte* argument =
      warp.local_memory(lane).data() + warp.frame().local_offset + parameters[index].offset;
  std::copy_n(argument, std::min<std::size_t>(parameters[index].size, sizeof value),
              reinterpret_cast<std::byte*>(&value));
  return value;
}

void execute_vprintf(Warp& warp, const Instruction& instruction, LaneMask active) {
  MemoryPort port(warp, instruction);
  for_each_lane(active, [&](unsigned lane) {
    const Address format = read_call_argument(warp, instruction, lane, /*index=*/0);
    const Address arguments = read_call_argument(warp, instruction, lane, /*index=*/1);
    const PrintfResult printed = format_printf(port, lane, format, arguments);
    warp.context().append_printf_output(printed.text);
    for (const ByteRange& result : call_site_of(instruction).results) {
      std::copy_n(reinterpret_cast<const std::byte*>(&printed.argument_count),
                  std::min<std::size_t>(result.size, sizeof printed.argument_count),
                  warp.writable_local_memory(lane).data() + warp.frame().local_offset + result.offset);
    }
  });
  // Output is a visible effect, so a loop that prints must keep running.
  warp.spin_detector().mark_not_spinning(active);
}

void execute_assertfail(Warp& warp, const Instruction& instruction, LaneMask active) {
  MemoryPort port(warp, instruction);
  const unsigned lane = first_lane_of(active);
  const Address expression = read_call_argument(warp, instruction, lane, /*index=*/0);
  throw Fault{.kind = Fault::Kind::kAssertion,
              .message = fmt::format("assertion `{}` failed", read_c_string(port, lane, expression)),
              .lane = lane};
}

// Returns the positions in the frame of the variables in a list operand.
std::vector<ByteRange> frame_ranges_of(Decoder& decoder, std::size_t operand_index) {
  std::vector<ByteRange> ranges;
  for (const ptx::Operand& item : decoder.operand_items(operand_index)) {
    const Symbol symbol = decoder.translator().find_symbol(item.name);
    if (symbol.window != Window::kLocal) Decoder::reject("an argument that is not a .param variable");
    ranges.push_back(symbol.frame_range);
  }
  return ranges;
}

// The form is "call (results), callee, (parameters)", and both lists are optional.
void decode_call_operands(Decoder& decoder) {
  const auto is_list = [&](std::size_t index) {
    return index < decoder.operand_count() && decoder.operand(index).kind == ptx::Operand::Kind::kList;
  };
  const bool has_results = is_list(0);
  const std::size_t callee_operand = has_results ? 1 : 0;
  CallLayout layout;
  if (has_results) layout.results = frame_ranges_of(decoder, /*operand_index=*/0);
  if (is_list(callee_operand + 1)) layout.parameters = frame_ranges_of(decoder, callee_operand + 1);
  std::vector<CallLayout>& call_sites = decoder.translator().function().call_sites;
  const auto call_site_index = static_cast<u32>(call_sites.size());
  call_sites.push_back(std::move(layout));

  const std::string_view callee = decoder.operand(callee_operand).name;
  if (callee == "vprintf" || callee == "__assertfail") {
    Instruction& instruction = decoder.emit(callee == "vprintf" ? &execute_vprintf : &execute_assertfail);
    instruction.table_index = call_site_index;
    instruction.needs_exact_time = true;
    return;
  }
  Instruction& instruction = decoder.emit(&execute_call, /*outputs=*/{}, {decoder.source(callee_operand)});
  instruction.table_index = call_site_index;
  instruction.may_redirect_lanes = true;
}

}  // namespace

bool decode_call(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  if (mnemonic == "call") {
    decoder.consume("uni");
    decode_call_operands(decoder);
  } else if (mnemonic == "ret" && !decoder.translator().function().declaration->is_kernel) {
    decoder.consume("uni");
    Instruction& instruction = decoder.emit(&execute_return);
    instruction.may_redirect_lanes = true;
    instruction.control_flow = ControlFlow::kLeaveFunction;
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
