// Branches, calls, and the two functions that the CUDA runtime provides to kernels.
#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/context.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/printf.hpp"
#include "emu/gpu/memory/memory_port.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu::isa {
namespace {

void branch(Warp& warp, const Instruction& instruction, Lanes lanes) {
  warp.branch(lanes, instruction.target);
}

void branch_indexed(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const std::vector<std::uint32_t>& table = instruction.routine->branch_tables[instruction.target];
  for_each_lane(lanes, [&](unsigned lane) {
    const auto index = static_cast<std::uint32_t>(warp.row(instruction.in[0])[lane]);
    if (index >= table.size())
      throw Fault{Fault::Kind::kIllegalAddress, "a branch index is out of range", lane};
    warp.jump(lane, table[index]);
  });
}

void exit(Warp& warp, const Instruction& /*instruction*/, Lanes lanes) { warp.exit(lanes); }

void trap(Warp& /*warp*/, const Instruction& /*instruction*/, Lanes lanes) {
  throw Fault{Fault::Kind::kTrap, "the kernel executed a trap", first_of(lanes)};
}

void sleep(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    // The PTX manual caps a sleep at 1 ms.
    const Time asked = static_cast<std::uint32_t>(warp.row(instruction.in[0])[lane]) * 1ns;
    if (asked > Time{}) warp.sleep(lane, std::min<Time>(asked, 1ms));
  });
}

// From the variables of one frame to those of another.
void pass(Warp& warp, Lanes lanes, const Frame& source, const std::vector<Extent>& from, const Frame& target,
          const std::vector<Extent>& to) {
  for (std::size_t at = 0; at < std::min(from.size(), to.size()); ++at) {
    for_each_lane(lanes, [&](unsigned lane) {
      std::byte* const local = warp.local_for_write(lane).data();
      std::copy_n(local + source.local_start + from[at].offset, std::min(from[at].size, to[at].size),
                  local + target.local_start + to[at].offset);
    });
  }
}

Program::Linked& callee_at(Warp& warp, Address address, unsigned lane) {
  Program& program = warp.block().launch().program();
  const ptx::Definition* callee = program.loader().function_at(address);
  if (callee != nullptr && !callee->function->kernel) return program.link(*callee);
  warp.refuse_if_missing(address, lane);
  throw Fault{Fault::Kind::kIllegalAddress, "a call goes to no function that this kernel can see", lane};
}

// Those of the lanes that have the same value as the first.
Lanes like_the_first(const Row& values, Lanes lanes) {
  Lanes same = 0;
  for_each_lane(lanes,
                [&](unsigned lane) { same |= values[lane] == values[first_of(lanes)] ? 1U << lane : 0; });
  return same;
}

void call(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Row& addresses = warp.row(instruction.in[0]);
  for (Lanes group = 0; (lanes &= ~group) != 0;) {
    group = like_the_first(addresses, lanes);
    const Frame& callee = warp.call(group, callee_at(warp, addresses[first_of(group)], first_of(group)));
    pass(warp, group, warp.frame(), instruction.routine->call_sites[instruction.target].parameters, callee,
         callee.routine->signature.parameters);
  }
}

void return_to_caller(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Frame& caller = *warp.frame().caller;
  const Row& addresses = warp.row(kReturnAddress);
  for (Lanes group = 0; (lanes &= ~group) != 0;) {
    group = like_the_first(addresses, lanes);
    const Instruction& site = caller.routine->code[addresses[first_of(group)] - 1];
    pass(warp, group, warp.frame(), instruction.routine->signature.results, caller,
         caller.routine->call_sites[site.target].results);
    warp.return_from_call(group);
  }
}

std::uint64_t argument(Warp& warp, const Instruction& instruction, unsigned lane, std::size_t index) {
  const std::vector<Extent>& parameters = instruction.routine->call_sites[instruction.target].parameters;
  std::uint64_t value = 0;
  if (index < parameters.size()) {
    std::copy_n(warp.local(lane).data() + warp.frame().local_start + parameters[index].offset,
                std::min(parameters[index].size, 8U), reinterpret_cast<std::byte*>(&value));
  }
  return value;
}

void print(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  for_each_lane(lanes, [&](unsigned lane) {
    const Printed printed =
        format(port, lane, argument(warp, instruction, lane, 0), argument(warp, instruction, lane, 1));
    warp.context().print(printed.text);
    for (const Extent& result : instruction.routine->call_sites[instruction.target].results) {
      std::copy_n(reinterpret_cast<const std::byte*>(&printed.arguments), std::min(result.size, 4U),
                  warp.local_for_write(lane).data() + warp.frame().local_start + result.offset);
    }
  });
  warp.spin().disturb(lanes);
}

void fail_assertion(Warp& warp, const Instruction& instruction, Lanes lanes) {
  MemoryPort port(warp, instruction);
  const unsigned lane = first_of(lanes);
  throw Fault{
      Fault::Kind::kAssertion,
      fmt::format("assertion `{}` failed", read_string(port, lane, argument(warp, instruction, lane, 0))),
      lane};
}

std::vector<Extent> extents(Decoder& decoder, std::size_t operand) {
  std::vector<Extent> result;
  for (const ptx::Operand& item : decoder.items(operand)) {
    const Translator::Symbol symbol = decoder.translator().find(item.name);
    if (symbol.window != Window::kLocal) Decoder::refuse("an argument that is not a .param variable");
    result.push_back({symbol.index, symbol.size});
  }
  return result;
}

Instruction& steer(Decoder& decoder, Instruction::Execute execute, Flow flow,
                   std::initializer_list<Slot> in = {}) {
  Instruction& instruction = decoder.emit(execute, {}, in);
  instruction.steers = true;
  instruction.flow = flow;
  return instruction;
}

void decode_call(Decoder& decoder) {
  const auto is_list = [&](std::size_t at) {
    return at < decoder.operands() && decoder.operand(at).kind == ptx::Operand::Kind::kList;
  };
  const std::size_t callee = is_list(0) ? 1 : 0;
  Signature site;
  if (callee == 1) site.results = extents(decoder, 0);
  if (is_list(callee + 1)) site.parameters = extents(decoder, callee + 1);
  std::vector<Signature>& sites = decoder.translator().routine().call_sites;
  const auto index = static_cast<std::uint32_t>(sites.size());
  sites.push_back(std::move(site));

  const std::string_view name = decoder.operand(callee).name;
  if (name == "vprintf" || name == "__assertfail") {
    Instruction& instruction = decoder.emit(name == "vprintf" ? &print : &fail_assertion);
    instruction.target = index;
    instruction.visible = true;
    return;
  }
  steer(decoder, &call, Flow::kContinues, {decoder.source(callee)}).target = index;
}

std::uint32_t index_of(Decoder& decoder, std::size_t operand, Translator::Symbol::Kind kind) {
  const Translator::Symbol symbol = decoder.translator().find(decoder.operand(operand).name);
  if (symbol.kind != kind) Decoder::refuse("its target");
  return symbol.index;
}

}  // namespace

bool decode_control(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "bra" || name == "brx" || name == "call" || name == "ret") decoder.take("uni");
  if (name == "bra") {
    const std::uint32_t label = index_of(decoder, 0, Translator::Symbol::Kind::kLabel);
    steer(decoder, &branch, Flow::kBranches).target = label;
  } else if (name == "brx" && decoder.take("idx")) {
    const std::uint32_t table = index_of(decoder, 1, Translator::Symbol::Kind::kBranchTable);
    steer(decoder, &branch_indexed, Flow::kBranchesByTable, {decoder.source(0)}).target = table;
  } else if (name == "call") {
    decode_call(decoder);
  } else if (name == "ret" && !decoder.translator().routine().function->kernel) {
    steer(decoder, &return_to_caller, Flow::kLeaves);
  } else if (name == "ret" || name == "exit") {
    steer(decoder, &exit, Flow::kLeaves).visible = true;
  } else if (name == "trap") {
    steer(decoder, &trap, Flow::kLeaves).visible = true;
  } else if (name == "nanosleep") {
    decoder.take_type();
    steer(decoder, &sleep, Flow::kContinues, {decoder.source(0)});
  } else if (name == "griddepcontrol" && !decoder.take_any({"launch_dependents", "wait"}).empty()) {
    // A kernel starts only when the one before it has ended, which is one of the legal orders.
    decoder.emit([](Warp&, const Instruction&, Lanes) {});
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
