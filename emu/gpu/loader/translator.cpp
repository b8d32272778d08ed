#include "emu/gpu/loader/translator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "emu/gpu/isa/decoder.hpp"
#include "emu/gpu/loader/kernel.hpp"
#include "emu/gpu/loader/register_allocation.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::uint32_t kMaxRegisters = 1U << 21;  // of one function, as written

}  // namespace

std::uint64_t literal_bits(const ptx::Operand& literal, std::string_view type) {
  if (literal.kind != ptx::Operand::Kind::kReal || type != "f32") return literal.value;
  return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
}

Routine& routine_of(const ptx::Module& module, const ptx::Function& function, const Profile& profile) {
  if (!function.routine) {
    auto routine = std::make_shared<Routine>(Routine{&module, &function});
    Translator(*routine, profile).translate();
    allocate_registers(*routine);
    function.routine = std::move(routine);
  }
  return *function.routine;
}

void Translator::translate() {
  const ptx::Function& function = *routine_.function;
  ptx::Body body = ptx::parse_body(*routine_.module, function);
  routine_.locations = std::move(body.locations);
  routine_.signature = {declare_parameters(function.parameters), declare_parameters(function.results)};
  add_body(body.statements);
  add_instruction({.guard = {}, .opcode = "ret", .operands = {}});
  for (Instruction& instruction : routine_.code) {
    if (instruction.flow == Flow::kBranches) instruction.target = label_places_[instruction.target];
  }
  for (auto& table : routine_.branch_tables) {
    for (std::uint32_t& target : table) target = label_places_[target];
  }
}

// A parameter's address is generic, so that ld.param serves those of kernels and of other functions.
std::vector<Extent> Translator::declare_parameters(const std::vector<ptx::Variable>& variables) {
  std::vector<Extent> extents;
  std::uint32_t used = 0;
  for (const ptx::Variable& variable : variables) {
    if (variable.space != "param") {
      throw ptx::Error(
          fmt::format("{}: {} passes {} in a register, which is not implemented; nvcc uses .param.",
                      routine_.module->path, routine_.function->name, variable.name));
    }
    Symbol& symbol = scopes_[0].symbols[variable.name];
    if (routine_.function->kernel) {
      const Extent extent = append(*routine_.module, variable, used);
      symbol = {.kind = Symbol::Kind::kAddress,
                .slot = constant(in_window(Window::kParameters, extent.offset)),
                .window = Window::kParameters};
    } else {
      symbol = place(variable);
      extents.push_back({symbol.index, symbol.size});
    }
  }
  return extents;
}

// A label may be used before it appears, and inline assembly repeats label names in scopes of their own.
std::map<std::size_t, Translator::Symbols> Translator::collect_labels(
    const std::vector<ptx::Statement>& body) {
  std::map<std::size_t, Symbols> labels;
  std::vector<std::size_t> open;
  for (std::size_t at = 0; at < body.size(); ++at) {
    if (std::holds_alternative<ptx::OpenScope>(body[at])) open.push_back(at);
    if (std::holds_alternative<ptx::CloseScope>(body[at])) open.pop_back();
    if (const auto* label = std::get_if<ptx::Label>(&body[at])) {
      labels[open.back()][label->name] = {.kind = Symbol::Kind::kLabel,
                                          .index = static_cast<std::uint32_t>(label_places_.size())};
      label_places_.push_back(0);
    }
  }
  return labels;
}

void Translator::add_body(const std::vector<ptx::Statement>& body) {
  std::map<std::size_t, Symbols> labels = collect_labels(body);
  for (std::size_t at = 0; at < body.size(); ++at) {
    const ptx::Statement& statement = body[at];
    if (const auto* instruction = std::get_if<ptx::Instruction>(&statement)) {
      add_instruction(*instruction);
    } else if (const auto* variable = std::get_if<ptx::Variable>(&statement)) {
      if (!scopes_.back().symbols.try_emplace(variable->name, place(*variable)).second)
        throw ptx::Error(fmt::format("{}: {} is declared twice.", routine_.module->path, variable->name));
    } else if (const auto* label = std::get_if<ptx::Label>(&statement)) {
      label_places_[scopes_.back().symbols[label->name].index] =
          static_cast<std::uint32_t>(routine_.code.size());
    } else if (std::holds_alternative<ptx::OpenScope>(statement)) {
      scopes_.push_back({std::move(labels[at]), scopes_.back().frame_used});
    } else {
      scopes_.pop_back();
    }
  }
}

void Translator::add_instruction(const ptx::Instruction& syntax) {
  if (syntax.opcode != ".branchtargets") return isa::decode(*this, syntax);
  const Symbol table{.kind = Symbol::Kind::kBranchTable,
                     .index = static_cast<std::uint32_t>(routine_.branch_tables.size())};
  std::vector<std::uint32_t>& targets = routine_.branch_tables.emplace_back();
  for (const ptx::Operand& operand : std::span(syntax.operands).subspan(1)) {
    const auto label = find_local(operand.name);
    if (!label || label->kind != Symbol::Kind::kLabel) {
      throw ptx::Error(
          fmt::format("{}:{}: {} is not a label.", routine_.module->path, syntax.line, operand.name));
    }
    targets.push_back(label->index);
  }
  scopes_.back().symbols.try_emplace(syntax.operands[0].name, table);
}

Translator::Symbol Translator::place(const ptx::Variable& variable) {
  const ptx::Module& module = *routine_.module;
  if (variable.space == "reg") {
    if (variable.size != variable.element_size || variable.range > kMaxRegisters) {
      throw ptx::Error(
          fmt::format("{}: the register {} has a form that is not implemented.", module.path, variable.name));
    }
    const std::uint32_t width = variable.size > 8 ? 2 : 1;
    return {.slot = temporary(width * std::max(variable.range, 1U)),
            .size = variable.element_size,
            .range = variable.range};
  }
  if (const std::vector<ptx::Variable>& shared = routine_.function->shared;
      variable.space == "shared" && shared_seen_ < shared.size())
    return refer(variable.name, &shared[shared_seen_++]);
  if (variable.space != "local" && variable.space != "param") {
    throw ptx::Error(fmt::format("{}: {} is declared inside a function, which is not implemented for .{}.",
                                 module.path, variable.name, variable.space));
  }
  const Extent extent = append(module, variable, scopes_.back().frame_used);
  routine_.frame_bytes = std::max(routine_.frame_bytes, scopes_.back().frame_used);
  routine_.frame_alignment = std::max(routine_.frame_alignment, variable.alignment);
  return {.kind = Symbol::Kind::kAddress,
          .slot = kFramePointer,
          .offset = variable.space == "param" ? in_window(Window::kLocal, extent.offset) : extent.offset,
          .index = extent.offset,
          .size = extent.size,
          .window = Window::kLocal};
}

Translator::Symbol Translator::refer(std::string_view name, const ptx::Variable* own_shared) {
  const auto& variables = routine_.module->variables;
  const bool shared =
      own_shared != nullptr || (variables.contains(name) && variables.at(name).space == "shared");
  routine_.references.push_back({routine_.names.keep(name), own_shared});
  return {.kind = Symbol::Kind::kAddress,
          .slot = slot_in(Bank::kAddresses, routine_.references.size() - 1),
          .window = shared ? Window::kShared : Window::kGlobal};
}

std::optional<Translator::Symbol> Translator::find_local(std::string_view name) const {
  // %r12 may be number 12 of %r<20>.
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  std::uint32_t number = UINT32_MAX;
  std::from_chars(name.begin() + stem.size(), name.end(), number);
  for (const auto& [scope, unused] : std::views::reverse(scopes_)) {
    if (const auto exact = scope.find(name); exact != scope.end() && exact->second.range == 0)
      return exact->second;
    if (const auto family = scope.find(stem); family != scope.end() && number < family->second.range) {
      Symbol member = family->second;
      member.slot += number * (member.size > 8 ? 2 : 1);
      return member;
    }
  }
  return std::nullopt;
}

Translator::Symbol Translator::find(std::string_view name) {
  if (const auto local = find_local(name)) return *local;
  if (name == "WARP_SZ") return {.kind = Symbol::Kind::kAddress, .slot = constant(kWarpSize)};
  if (name.empty() || name.starts_with('%')) throw Unsupported(fmt::format("the register {}", name));
  const auto known = references_.find(name);
  return known != references_.end() ? known->second : references_[name] = refer(name, nullptr);
}

Slot Translator::constant(std::uint64_t value) {
  const auto [entry, added] =
      constants_.try_emplace(value, slot_in(Bank::kLiterals, routine_.literals.size()));
  if (added) routine_.literals.emplace_back().fill(value);
  return entry->second;
}

Slot Translator::temporary(std::uint32_t count) {
  if (count > kMaxRegisters - routine_.registers) {
    throw ptx::Error(fmt::format("{}: {} has more than {} registers.", routine_.module->path,
                                 ptx::demangle(routine_.function->name), kMaxRegisters));
  }
  routine_.registers += count;
  return routine_.registers - count;
}

}  // namespace verbatim::gpu
