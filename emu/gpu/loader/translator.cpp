#include "emu/gpu/loader/translator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "emu/gpu/isa/decoder.hpp"
#include "emu/gpu/loader/register_allocation.hpp"
#include "emu/gpu/ptx/library.hpp"

namespace verbatim::gpu {
namespace {

// The limit for one function, before register allocation. It keeps malformed PTX from exhausting memory, and
// its value is arbitrary.
constexpr std::uint32_t kMaxRegisters = 1U << 21;

// A slot holds 64 bits, so a .b128 register takes two consecutive slots.
std::uint32_t slots_per_register(std::uint32_t register_bytes) {
  return register_bytes > sizeof(std::uint64_t) ? 2 : 1;
}

}  // namespace

std::uint64_t literal_bits(const ptx::Operand& literal, std::string_view type) {
  if (literal.kind != ptx::Operand::Kind::kReal || type != "f32") return literal.value;
  return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
}

DecodedFunction& decode_function(const ptx::Module& module, const ptx::Function& function,
                                 const Profile& profile) {
  if (!function.decoded) {
    auto decoded =
        std::make_shared<DecodedFunction>(DecodedFunction{.module = &module, .declaration = &function});
    Translator(*decoded, profile).translate();
    allocate_registers(*decoded);
    function.decoded = std::move(decoded);
  }
  return *function.decoded;
}

void Translator::translate() {
  const ptx::Function& declaration = *function_.declaration;
  ptx::Body body = ptx::parse_body(*function_.module, declaration);
  function_.locations = std::move(body.locations);
  function_.own_layout = {.parameters = declare_parameters(declaration.parameters),
                          .results = declare_parameters(declaration.results)};
  translate_statements(body.statements);
  // A thread that reaches the end of the body returns.
  isa::decode_instruction(*this, {.guard = {}, .opcode = "ret", .operands = {}});
  resolve_labels();
}

// A kernel's parameters are in the launch's buffer, and a device function's are in its frame. The address of
// either kind is generic, so that one implementation of ld.param serves both.
std::vector<ByteRange> Translator::declare_parameters(const std::vector<ptx::Variable>& parameters) {
  std::vector<ByteRange> frame_ranges;
  std::uint32_t used_buffer_bytes = 0;
  for (const ptx::Variable& parameter : parameters) {
    if (parameter.space != "param") {
      throw ptx::Error(
          fmt::format("{}: {} passes {} in a register, which is not implemented; nvcc uses .param.",
                      function_.module->path, function_.declaration->name, parameter.name));
    }
    Symbol& symbol = scopes_[0].symbols[parameter.name];
    if (function_.declaration->is_kernel) {
      const std::uint32_t offset = append_variable(*function_.module, parameter, used_buffer_bytes).offset;
      symbol = {.kind = Symbol::Kind::kAddress,
                .slot = constant(to_generic_address(Window::kParameters, offset)),
                .window = Window::kParameters};
    } else {
      symbol = declare_variable(parameter);
      frame_ranges.push_back(symbol.frame_range);
    }
  }
  return frame_ranges;
}

// Numbers all the labels in advance, because a branch may precede its label. Returns the labels of each
// scope under the index of the statement that opens the scope. Inline assembly repeats label names in
// different scopes.
std::map<std::size_t, Translator::SymbolTable> Translator::collect_labels(
    const std::vector<ptx::Statement>& statements) {
  std::map<std::size_t, SymbolTable> labels_by_scope;
  std::vector<std::size_t> open_scopes;
  for (std::size_t index = 0; index < statements.size(); ++index) {
    if (std::holds_alternative<ptx::OpenScope>(statements[index])) open_scopes.push_back(index);
    if (std::holds_alternative<ptx::CloseScope>(statements[index])) open_scopes.pop_back();
    if (const auto* label = std::get_if<ptx::Label>(&statements[index])) {
      const auto label_number = static_cast<std::uint32_t>(label_positions_.size());
      labels_by_scope[open_scopes.back()][label->name] = {.kind = Symbol::Kind::kLabel,
                                                          .index = label_number};
      label_positions_.push_back(0);
    }
  }
  return labels_by_scope;
}

void Translator::translate_statements(const std::vector<ptx::Statement>& statements) {
  std::map<std::size_t, SymbolTable> labels_by_scope = collect_labels(statements);
  for (std::size_t index = 0; index < statements.size(); ++index) {
    const ptx::Statement& statement = statements[index];
    if (const auto* instruction = std::get_if<ptx::Instruction>(&statement)) {
      if (instruction->opcode == ".branchtargets") {
        declare_branch_table(*instruction);
      } else {
        isa::decode_instruction(*this, *instruction);
      }
    } else if (const auto* variable = std::get_if<ptx::Variable>(&statement)) {
      const bool is_new =
          scopes_.back().symbols.try_emplace(variable->name, declare_variable(*variable)).second;
      if (!is_new)
        throw ptx::Error(fmt::format("{}: {} is declared twice.", function_.module->path, variable->name));
    } else if (const auto* label = std::get_if<ptx::Label>(&statement)) {
      const std::uint32_t label_number = scopes_.back().symbols[label->name].index;
      label_positions_[label_number] = static_cast<std::uint32_t>(function_.code.size());
    } else if (std::holds_alternative<ptx::OpenScope>(statement)) {
      scopes_.push_back({.symbols = std::move(labels_by_scope[index]),
                         .used_frame_bytes = scopes_.back().used_frame_bytes});
    } else {
      scopes_.pop_back();
    }
  }
}

// The first operand is the name of the table, and the others are its labels.
void Translator::declare_branch_table(const ptx::Instruction& directive) {
  const Symbol table{.kind = Symbol::Kind::kBranchTable,
                     .index = static_cast<std::uint32_t>(function_.branch_tables.size())};
  std::vector<std::uint32_t>& targets = function_.branch_tables.emplace_back();
  for (const ptx::Operand& operand : std::span(directive.operands).subspan(1)) {
    const std::optional<Symbol> label = find_in_scopes(operand.name);
    if (!label || label->kind != Symbol::Kind::kLabel) {
      throw ptx::Error(
          fmt::format("{}:{}: {} is not a label.", function_.module->path, directive.line, operand.name));
    }
    targets.push_back(label->index);
  }
  scopes_.back().symbols.try_emplace(directive.operands[0].name, table);
}

// Branch targets are label numbers during decoding. This step turns them into instruction indexes.
void Translator::resolve_labels() {
  for (Instruction& instruction : function_.code) {
    if (instruction.control_flow == ControlFlow::kBranch)
      instruction.branch_target = label_positions_[instruction.branch_target];
  }
  for (auto& table : function_.branch_tables) {
    for (std::uint32_t& target : table) target = label_positions_[target];
  }
}

Symbol Translator::declare_variable(const ptx::Variable& variable) {
  if (variable.space == "reg") return declare_registers(variable);
  // The module parser listed the body's .shared variables in the same order, and Kernel lays out that list.
  const std::vector<ptx::Variable>& shared_variables = function_.declaration->shared_variables;
  if (variable.space == "shared" && next_shared_variable_ < shared_variables.size())
    return add_reference(variable.name, &shared_variables[next_shared_variable_++]);
  if (variable.space != "local" && variable.space != "param") {
    throw ptx::Error(fmt::format("{}: {} is declared inside a function, which is not implemented for .{}.",
                                 function_.module->path, variable.name, variable.space));
  }
  std::uint32_t& used_frame_bytes = scopes_.back().used_frame_bytes;
  const ByteRange range = append_variable(*function_.module, variable, used_frame_bytes);
  function_.frame_bytes = std::max(function_.frame_bytes, used_frame_bytes);
  function_.frame_alignment = std::max(function_.frame_alignment, variable.alignment);
  // The name of a .local variable stands for an offset in local memory. That of a .param variable stands for
  // a generic address, as explained at declare_parameters().
  const bool has_generic_address = variable.space == "param";
  return {
      .kind = Symbol::Kind::kAddress,
      .slot = kFramePointer,
      .address_offset = has_generic_address ? to_generic_address(Window::kLocal, range.offset) : range.offset,
      .window = Window::kLocal,
      .frame_range = range};
}

Symbol Translator::declare_registers(const ptx::Variable& variable) {
  const bool is_scalar = variable.size == variable.element_bytes;
  if (!is_scalar || variable.name_count > kMaxRegisters) {
    throw ptx::Error(fmt::format("{}: the register {} has a form that is not implemented.",
                                 function_.module->path, variable.name));
  }
  const std::uint32_t register_count = std::max(variable.name_count, 1U);
  return {.kind = Symbol::Kind::kRegister,
          .slot = add_registers(register_count * slots_per_register(variable.element_bytes)),
          .register_bytes = variable.element_bytes,
          .name_count = variable.name_count};
}

// Adds a name whose address LoadedKernel::link() will supply. See SymbolReference for `own_shared_variable`.
Symbol Translator::add_reference(std::string_view name, const ptx::Variable* own_shared_variable) {
  const auto& module_variables = function_.module->variables;
  const bool is_shared = own_shared_variable != nullptr ||
                         (module_variables.contains(name) && module_variables.at(name).space == "shared");
  const Slot slot = make_slot(Bank::kAddresses, function_.references.size());
  function_.references.push_back(
      {.name = function_.names.intern(name), .own_shared_variable = own_shared_variable});
  return {
      .kind = Symbol::Kind::kAddress, .slot = slot, .window = is_shared ? Window::kShared : Window::kGlobal};
}

std::optional<Symbol> Translator::find_in_scopes(std::string_view name) const {
  // A name such as %r12 may be declared by itself, or as number 12 of the numbered names %r<20>.
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  std::uint32_t number = UINT32_MAX;
  std::from_chars(name.begin() + prefix.size(), name.end(), number);
  for (const LexicalScope& scope : std::views::reverse(scopes_)) {
    const auto exact = scope.symbols.find(name);
    if (exact != scope.symbols.end() && exact->second.name_count == 0) return exact->second;
    const auto numbered = scope.symbols.find(prefix);
    if (numbered != scope.symbols.end() && number < numbered->second.name_count) {
      Symbol symbol = numbered->second;
      symbol.slot += number * slots_per_register(symbol.register_bytes);
      return symbol;
    }
  }
  return std::nullopt;
}

Symbol Translator::find_symbol(std::string_view name) {
  if (const std::optional<Symbol> declared = find_in_scopes(name)) return *declared;
  // PTX's one predefined constant. Like the name of a variable, it stands for a value that cannot be written.
  if (name == "WARP_SZ") return {.kind = Symbol::Kind::kAddress, .slot = constant(kWarpSize)};
  if (name.empty() || name.starts_with('%'))
    throw UnsupportedInstruction(fmt::format("the register {}", name));
  if (const auto known = module_symbols_.find(name); known != module_symbols_.end()) return known->second;
  const Symbol symbol = add_reference(name, /*own_shared_variable=*/nullptr);
  module_symbols_.emplace(name, symbol);
  return symbol;
}

Slot Translator::constant(std::uint64_t value) {
  const Slot next_slot = make_slot(Bank::kLiterals, function_.literals.size());
  const auto [entry, is_new] = constants_.try_emplace(value, next_slot);
  if (is_new) function_.literals.emplace_back().fill(value);
  return entry->second;
}

Slot Translator::add_registers(std::uint32_t count) {
  const Slot first = function_.register_count;
  if (count > kMaxRegisters - first) {
    throw ptx::Error(fmt::format("{}: {} has more than {} registers.", function_.module->path,
                                 ptx::demangle(function_.declaration->name), kMaxRegisters));
  }
  function_.register_count += count;
  return first;
}

Slot Translator::carry_flag() {
  if (carry_flag_ == kNoRegister) carry_flag_ = add_registers(1);
  return carry_flag_;
}

}  // namespace verbatim::gpu
