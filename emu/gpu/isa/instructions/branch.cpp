// Control flow within a function: bra, brx.idx, exit, trap, nanosleep and griddepcontrol.
#include <algorithm>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

void execute_branch(Warp& warp, const Instruction& instruction, LaneMask active) {
  warp.branch(active, instruction.branch_target);
}

void execute_indexed_branch(Warp& warp, const Instruction& instruction, LaneMask active) {
  const std::vector<u32>& targets = instruction.function->branch_tables[instruction.table_index];
  for_each_lane(active, [&](unsigned lane) {
    const auto index = static_cast<u32>(warp.values(instruction.inputs[0])[lane]);
    if (index >= targets.size())
      throw Fault{
          .kind = Fault::Kind::kIllegalAddress, .message = "a branch index is out of range", .lane = lane};
    warp.jump(lane, targets[index]);
  });
}

void execute_exit(Warp& warp, const Instruction& /*instruction*/, LaneMask active) { warp.exit(active); }

void execute_trap(Warp& /*warp*/, const Instruction& /*instruction*/, LaneMask active) {
  throw Fault{
      .kind = Fault::Kind::kTrap, .message = "the kernel executed a trap", .lane = first_lane_of(active)};
}

void execute_nanosleep(Warp& warp, const Instruction& instruction, LaneMask active) {
  constexpr Time kMaxSleep = 1ms;  // From the PTX manual.
  for_each_lane(active, [&](unsigned lane) {
    const Time duration = static_cast<u32>(warp.values(instruction.inputs[0])[lane]) * 1ns;
    if (duration > Time{}) warp.sleep(lane, std::min(duration, kMaxSleep));
  });
}

// Returns the number of the label or branch table that an operand names.
u32 target_number(Decoder& decoder, std::size_t operand_index, Symbol::Kind expected_kind) {
  const Symbol symbol = decoder.translator().find_symbol(decoder.operand(operand_index).name);
  if (symbol.kind != expected_kind) Decoder::reject("its target");
  return symbol.index;
}

// .uni promises that the lanes do not diverge. The interpreter has no use for the promise.
void decode_direct_branch(Decoder& decoder) {
  decoder.consume("uni");
  const u32 label_number = target_number(decoder, /*operand_index=*/0, Symbol::Kind::kLabel);
  Instruction& instruction = decoder.emit(&execute_branch);
  instruction.may_redirect_lanes = true;
  instruction.control_flow = ControlFlow::kBranch;
  instruction.branch_target = label_number;  // The Translator later replaces this with the label's position.
}

void decode_indexed_branch(Decoder& decoder) {
  decoder.consume("uni");
  const u32 table_index = target_number(decoder, /*operand_index=*/1, Symbol::Kind::kBranchTable);
  Instruction& instruction = decoder.emit(&execute_indexed_branch, /*outputs=*/{}, {decoder.source(0)});
  instruction.may_redirect_lanes = true;
  instruction.control_flow = ControlFlow::kIndexedBranch;
  instruction.table_index = table_index;
}

void emit_end_of_thread(Decoder& decoder, Instruction::Execute execute) {
  Instruction& instruction = decoder.emit(execute);
  instruction.may_redirect_lanes = true;
  instruction.control_flow = ControlFlow::kLeaveFunction;
  instruction.needs_exact_time = true;
}

}  // namespace

bool decode_branch(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  if (mnemonic == "bra") {
    decode_direct_branch(decoder);
  } else if (mnemonic == "brx" && decoder.consume("idx")) {
    decode_indexed_branch(decoder);
  } else if (mnemonic == "exit") {
    emit_end_of_thread(decoder, &execute_exit);
  } else if (mnemonic == "ret" && decoder.translator().function().declaration->is_kernel) {
    // In a kernel, ret is the same as exit. call.cpp decodes ret in a device function.
    decoder.consume("uni");
    emit_end_of_thread(decoder, &execute_exit);
  } else if (mnemonic == "trap") {
    emit_end_of_thread(decoder, &execute_trap);
  } else if (mnemonic == "nanosleep") {
    decoder.consume_type();
    decoder.emit(&execute_nanosleep, /*outputs=*/{}, {decoder.source(0)}).may_redirect_lanes = true;
  } else if (mnemonic == "griddepcontrol" && !decoder.consume_one_of({"launch_dependents", "wait"}).empty()) {
    // These let a kernel start before the previous one in its stream has ended. CUDA does not promise that
    // overlap, and the virtual GPU never gives it, so they have nothing to do.
    decoder.emit(&execute_nothing);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
