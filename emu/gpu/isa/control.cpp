// Branches, calls, and the two functions that the CUDA runtime provides to kernels.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "emu/gpu/context.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/printf.hpp"
#include "emu/gpu/memory_port.hpp"

namespace verbatim::gpu::isa {
namespace {

void branch(Warp& warp, const Instruction& instruction, Lanes lanes) {
  warp.branch(lanes, instruction.target);
}

void branch_indexed(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const std::vector<std::uint32_t>& table = warp.program().branch_tables[instruction.target];
  for_each_lane(lanes, [&](unsigned lane) {
    const auto index = static_cast<std::uint32_t>(warp.row(instruction.in[0])[lane]);
    if (index >= table.size())
      throw Fault{Fault::Kind::kIllegalAddress, "a branch index is out of range", lane};
    warp.jump(lane, table[index]);
  });
}

void exit(Warp& warp, const Instruction& /*instruction*/, Lanes lanes) { warp.exit(lanes); }

void trap(Warp& /*warp*/, const Instruction& /*instruction*/, Lanes lanes) {
  throw Fault{Fault::Kind::kTrap, "the kernel executed a trap",
              static_cast<unsigned>(std::countr_zero(lanes))};
}

void sleep(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    // The PTX manual caps a sleep at 1 ms.
    const Time asked = static_cast<std::uint32_t>(warp.row(instruction.in[0])[lane]) * 1ns;
    if (asked > Time{}) warp.sleep(lane, std::min<Time>(asked, 1ms));
  });
}

void pass(Warp& warp, unsigned lane, const std::vector<Extent>& from, const std::vector<Extent>& to) {
  std::byte* const frame = warp.local_for_write(lane).data();
  for (std::size_t at = 0; at < std::min(from.size(), to.size()); ++at) {
    std::memmove(frame + to[at].offset, frame + from[at].offset, std::min(from[at].size, to[at].size));
  }
}

void call(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Program& program = warp.program();
  for_each_lane(lanes, [&](unsigned lane) {
    const auto found = program.routines.find(warp.row(instruction.in[0])[lane]);
    if (found == program.routines.end()) {
      throw Fault{Fault::Kind::kIllegalAddress, "a call goes to no function that this kernel can see", lane};
    }
    const Routine& callee = found->second;
    warp.spin().save(callee.return_address);
    std::uint64_t& return_address = warp.row(callee.return_address)[lane];
    if (return_address != 0) {
      throw Fault{Fault::Kind::kUnsupported, "recursion is not implemented. Write it as a loop", lane};
    }
    return_address = static_cast<std::uint64_t>(&instruction - program.code.data()) + 1;
    pass(warp, lane, program.call_sites[instruction.target].parameters, callee.signature.parameters);
    warp.jump(lane, callee.entry);
  });
}

void return_to_caller(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Program& program = warp.program();
  for_each_lane(lanes, [&](unsigned lane) {
    const auto next = static_cast<std::uint32_t>(std::exchange(warp.row(instruction.out[0])[lane], 0));
    pass(warp, lane, program.call_sites[instruction.target].results,
         program.call_sites[program.code[next - 1].target].results);
    warp.jump(lane, next);
  });
}

std::uint64_t argument(Warp& warp, const Instruction& instruction, unsigned lane, std::size_t index) {
  const std::vector<Extent>& parameters = warp.program().call_sites[instruction.target].parameters;
  std::uint64_t value = 0;
  if (index < parameters.size()) {
    std::memcpy(&value, warp.local(lane).data() + parameters[index].offset,
                std::min(parameters[index].size, 8U));
  }
  return value;
}

void print(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  for_each_lane(lanes, [&](unsigned lane) {
    const Printed printed =
        format(port, lane, argument(warp, instruction, lane, 0), argument(warp, instruction, lane, 1));
    warp.context().print(printed.text);
    for (const Extent& result : warp.program().call_sites[instruction.target].results) {
      std::memcpy(warp.local_for_write(lane).data() + result.offset, &printed.arguments,
                  std::min(result.size, 4U));
    }
  });
  warp.spin().disturb(lanes);
}

void fail_assertion(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  const auto lane = static_cast<unsigned>(std::countr_zero(lanes));
  throw Fault{
      Fault::Kind::kAssertion,
      fmt::format("assertion `{}` failed", read_string(port, lane, argument(warp, instruction, lane, 0))),
      lane};
}

std::vector<Extent> extents(Decoder& decoder, std::size_t operand) {
  std::vector<Extent> result;
  for (const ptx::Operand& item : decoder.items(operand)) {
    const Linker::Symbol symbol = decoder.linker().find(item.name);
    if (symbol.window != Window::kLocal) Decoder::refuse("an argument that is not a .param variable");
    result.push_back({symbol.index, symbol.size});
  }
  return result;
}

Instruction& steer(Decoder& decoder, Instruction::Execute execute, std::initializer_list<Slot> in = {}) {
  Instruction& instruction = decoder.emit(execute, {}, in);
  instruction.steers = true;
  return instruction;
}

std::uint32_t add_call_site(Decoder& decoder, Signature signature) {
  std::vector<Signature>& sites = decoder.linker().program().call_sites;
  sites.push_back(std::move(signature));
  return static_cast<std::uint32_t>(sites.size() - 1);
}

void decode_call(Decoder& decoder) {
  const auto is_list = [&](std::size_t at) {
    return at < decoder.operands() && decoder.operand(at).kind == ptx::Operand::Kind::kList;
  };
  const std::size_t callee = is_list(0) ? 1 : 0;
  Signature site;
  if (callee == 1) site.results = extents(decoder, 0);
  if (is_list(callee + 1)) site.parameters = extents(decoder, callee + 1);
  const std::uint32_t index = add_call_site(decoder, std::move(site));

  const std::string_view name = decoder.operand(callee).name;
  if (name == "vprintf" || name == "__assertfail") {
    Instruction& instruction = decoder.emit(name == "vprintf" ? &print : &fail_assertion);
    instruction.target = index;
    instruction.visible = true;
    return;
  }
  const Linker::Symbol symbol = decoder.linker().find(name);
  if (symbol.kind == Linker::Symbol::Kind::kRegister) decoder.linker().note_indirect_call();
  steer(decoder, &call, {symbol.slot}).target = index;
}

std::uint32_t index_of(Decoder& decoder, std::size_t operand, Linker::Symbol::Kind kind) {
  const Linker::Symbol symbol = decoder.linker().find(decoder.operand(operand).name);
  if (symbol.kind != kind) Decoder::refuse("its target");
  return symbol.index;
}

}  // namespace

bool decode_control(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "bra" || name == "brx" || name == "call" || name == "ret") decoder.take("uni");
  const Routine* routine = decoder.linker().routine();
  if (name == "bra") {
    const std::uint32_t label = index_of(decoder, 0, Linker::Symbol::Kind::kLabel);
    decoder.finish();
    steer(decoder, &branch).target = label;
    decoder.linker().note_label_use();
  } else if (name == "brx" && decoder.take("idx")) {
    const std::uint32_t table = index_of(decoder, 1, Linker::Symbol::Kind::kBranchTable);
    steer(decoder, &branch_indexed, {decoder.source(0)}).target = table;
  } else if (name == "call") {
    decode_call(decoder);
  } else if (name == "ret" && routine != nullptr) {
    Instruction& instruction = steer(decoder, &return_to_caller);
    instruction.out = {routine->return_address};
    instruction.target = add_call_site(decoder, routine->signature);
  } else if (name == "ret" || name == "exit") {
    steer(decoder, &exit).visible = true;
  } else if (name == "trap") {
    decoder.emit(&trap).visible = true;
  } else if (name == "nanosleep") {
    decoder.take_type();
    steer(decoder, &sleep, {decoder.source(0)});
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
