#include "emu/gpu/linker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::uint32_t kMostSlots = 1U << 17;
constexpr std::uint32_t kLargestFrame = 512 * 1024;  // CUDA's limit on local memory per thread
constexpr int kDeepestCall = 256;

struct SpecialName {
  std::string_view name;
  Special what;
};
constexpr std::array<SpecialName, 15> kSpecials{{
    {"%tid", Special::kThread},
    {"%ntid", Special::kBlockSize},
    {"%ctaid", Special::kBlock},
    {"%nctaid", Special::kGridSize},
    {"%laneid", Special::kLane},
    {"%warpid", Special::kWarp},
    {"%smid", Special::kMultiprocessor},
    {"%lanemask_eq", Special::kLanesEqual},
    {"%lanemask_lt", Special::kLanesBelow},
    {"%lanemask_le", Special::kLanesUpTo},
    {"%lanemask_gt", Special::kLanesAbove},
    {"%lanemask_ge", Special::kLanesFrom},
    {"%dynamic_smem_size", Special::kDynamicSharedSize},
    {"%envreg1", Special::kGridWorkspaceHigh},
    {"%envreg2", Special::kGridWorkspaceLow},
}};

constexpr std::uint32_t align_up(std::uint32_t value, std::uint32_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace

std::uint64_t literal_bits(const ptx::Operand& literal, std::string_view type) {
  if (literal.kind != ptx::Operand::Kind::kReal || type != "f32") return literal.value;
  return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
}

std::vector<SourceLine> source_of(const Instruction& instruction) {
  const ptx::Module& module = *instruction.module;
  std::vector<SourceLine> lines;
  for (std::uint32_t at = instruction.syntax->location; at != 0; at = module.locations[at].inlined_at) {
    const auto file = module.files.find(module.locations[at].file);
    if (file != module.files.end() && module.locations[at].line != 0) {
      lines.push_back({file->second, module.locations[at].line});
    }
  }
  if (lines.empty()) lines.push_back({module.path, instruction.syntax->line});
  return lines;
}

Program Linker::link(const Definition& kernel) {
  program_.name = ptx::demangle(kernel.function->name);
  seen_.insert(kernel.function);
  add_callees(kernel, 0);
  program_.entry = static_cast<std::uint32_t>(program_.code.size());
  add_function(kernel);
  for (std::size_t next = 0; indirect_calls_ && next < loader_.addressed_functions().size(); ++next) {
    const Definition function = loader_.addressed_functions()[next];
    if (function.function->kernel || !seen_.insert(function.function).second) continue;
    add_callees(function, 0);
    add_function(function);
  }

  for (const std::size_t use : label_uses_)
    program_.code[use].target = label_places_[program_.code[use].target];
  for (auto& table : program_.branch_tables) {
    for (std::uint32_t& target : table) target = label_places_[target];
  }
  program_.shared_bytes = align_up(program_.shared_bytes, dynamic_alignment_);
  program_.local_bytes = align_up(program_.local_bytes, 16);
  if (dynamic_shared_ != 0) program_.constants.emplace_back(dynamic_shared_, program_.shared_bytes);
  return std::move(program_);
}

// Callees come first. A warp runs its lowest program counter, so lanes inside a call finish it before the
// others go on, and the warp converges again.
void Linker::add_callees(const Definition& caller, int depth) {
  if (depth > kDeepestCall) throw ptx::Error(fmt::format("{}: calls nest too deeply.", caller.module->path));
  for (const ptx::Statement& statement : caller.function->body) {
    const auto* call = std::get_if<ptx::Instruction>(&statement);
    if (call == nullptr || !call->opcode.starts_with("call")) continue;
    for (const ptx::Operand& operand : call->operands) {
      const auto callee = operand.name.empty() ? std::nullopt : loader_.resolve(*caller.module, operand.name);
      if (!callee || callee->function == nullptr || callee->function->kernel) continue;
      if (!seen_.insert(callee->function).second) continue;
      add_callees(*callee, depth + 1);
      add_function(*callee);
    }
  }
}

void Linker::add_function(const Definition& definition) {
  const ptx::Function& function = *definition.function;
  module_ = definition.module;
  routine_ = function.kernel ? nullptr : &program_.routines[loader_.address_of(definition)];
  scopes_.assign(1, {});
  const auto declare = [&](const std::vector<ptx::Variable>& variables, std::vector<Extent>& extents) {
    for (const ptx::Variable& variable : variables) {
      if (variable.space != "param") {
        throw ptx::Error(
            fmt::format("{}: {} passes {} in a register, which is not implemented; nvcc uses .param.",
                        module_->path, function.name, variable.name));
      }
      const Symbol symbol = scopes_[0][variable.name] = place(variable, function.kernel);
      extents.push_back({symbol.index, symbol.size});
    }
  };
  if (routine_ == nullptr) {
    declare(function.parameters, program_.parameters);
  } else {
    routine_->entry = static_cast<std::uint32_t>(program_.code.size());
    routine_->return_address = temporary();
    declare(function.parameters, routine_->signature.parameters);
    declare(function.results, routine_->signature.results);
  }
  add_body(function.body);
  static const ptx::Instruction kImplicitReturn{.guard = {}, .opcode = "ret", .operands = {}};
  add_instruction(kImplicitReturn);
}

// A label may be used before it appears, and inline assembly repeats label names in scopes of their own.
std::map<std::size_t, Linker::Scope> Linker::collect_labels(const std::vector<ptx::Statement>& body) {
  std::map<std::size_t, Scope> labels;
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

void Linker::add_body(const std::vector<ptx::Statement>& body) {
  std::map<std::size_t, Scope> labels = collect_labels(body);
  for (std::size_t at = 0; at < body.size(); ++at) {
    const ptx::Statement& statement = body[at];
    if (const auto* instruction = std::get_if<ptx::Instruction>(&statement)) {
      add_instruction(*instruction);
    } else if (const auto* variable = std::get_if<ptx::Variable>(&statement)) {
      if (!scopes_.back().try_emplace(variable->name, place(*variable)).second) {
        throw ptx::Error(fmt::format("{}: {} is declared twice.", module_->path, variable->name));
      }
    } else if (const auto* label = std::get_if<ptx::Label>(&statement)) {
      label_places_[scopes_.back()[label->name].index] = static_cast<std::uint32_t>(program_.code.size());
    } else if (std::holds_alternative<ptx::OpenScope>(statement)) {
      scopes_.push_back(std::move(labels[at]));
    } else {
      scopes_.pop_back();
    }
  }
}

void Linker::add_instruction(const ptx::Instruction& syntax) {
  if (syntax.opcode != ".branchtargets") return isa::decode(*this, *module_, syntax);
  const Symbol table{.kind = Symbol::Kind::kBranchTable,
                     .index = static_cast<std::uint32_t>(program_.branch_tables.size())};
  std::vector<std::uint32_t>& targets = program_.branch_tables.emplace_back();
  for (const ptx::Operand& operand : std::span(syntax.operands).subspan(1)) {
    const auto label = find_local(operand.name);
    if (!label || label->kind != Symbol::Kind::kLabel) {
      throw ptx::Error(fmt::format("{}:{}: {} is not a label.", module_->path, syntax.line, operand.name));
    }
    targets.push_back(label->index);
  }
  scopes_.back().try_emplace(syntax.operands[0].name, table);
}

Linker::Symbol Linker::place(const ptx::Variable& variable, bool kernel_parameter) {
  if (variable.space == "reg") {
    if (variable.size != variable.element_size || variable.range > kMostSlots) {
      throw ptx::Error(fmt::format("{}: the register {} has a form that is not implemented.", module_->path,
                                   variable.name));
    }
    const std::uint32_t width = variable.size > 8 ? 2 : 1;
    return {.slot = temporary(width * std::max(variable.range, 1U)),
            .size = variable.element_size,
            .range = variable.range};
  }
  Symbol symbol{.kind = Symbol::Kind::kMemory};
  if (variable.space == "global" || variable.space == "const") {
    symbol.slot = constant(loader_.address_of({module_, &variable, nullptr}));
    return symbol;
  }
  const bool shared = variable.space == "shared";
  symbol.window = shared ? Window::kShared : Window::kLocal;
  if (shared && variable.external && variable.size == 0) {
    if (dynamic_shared_ == 0) dynamic_shared_ = temporary();
    dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
    symbol.slot = dynamic_shared_;
    return symbol;
  }
  std::uint32_t* used = shared ? &program_.shared_bytes : &program_.local_bytes;
  if (kernel_parameter) {
    used = &program_.parameter_bytes;
    symbol.window = Window::kParameters;
  }
  symbol.index = align_up(*used, variable.alignment);
  if (symbol.index + variable.size > kLargestFrame) {
    throw ptx::Error(fmt::format("{}: {} needs more {} memory than a GPU has.", module_->path, program_.name,
                                 variable.space));
  }
  symbol.size = static_cast<std::uint32_t>(variable.size);
  *used = symbol.index + symbol.size;
  // A parameter's address is generic, so that ld.param serves both kinds.
  symbol.slot = constant(variable.space == "param" ? in_window(symbol.window, symbol.index) : symbol.index);
  return symbol;
}

std::optional<Linker::Symbol> Linker::find_local(std::string_view name) const {
  // %r12 may be number 12 of %r<20>.
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  std::uint32_t number = UINT32_MAX;
  std::from_chars(name.begin() + stem.size(), name.end(), number);
  for (const Scope& scope : std::views::reverse(scopes_)) {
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

std::optional<Linker::Symbol> Linker::find_special(std::string_view name) {
  if (const auto known = specials_.find(name); known != specials_.end()) return known->second;
  if (name == "WARP_SZ") return Symbol{.kind = Symbol::Kind::kMemory, .slot = constant(kWarpSize)};
  if (name == "%nsmid")
    return Symbol{.kind = Symbol::Kind::kMemory, .slot = constant(profile().multiprocessors)};
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const auto* const special =
      std::ranges::find(kSpecials, name.substr(0, name.size() - (has_axis ? 2 : 0)), &SpecialName::name);
  if (special == kSpecials.end()) return std::nullopt;
  const Slot slot = temporary();
  program_.specials.push_back(
      {slot, special->what, static_cast<std::uint8_t>(has_axis ? name.back() - 'x' : 0)});
  return specials_[name] = {.kind = Symbol::Kind::kMemory, .slot = slot};
}

std::optional<Linker::Symbol> Linker::find_global(std::string_view name) {
  const auto definition = loader_.resolve(*module_, name);
  if (!definition) return std::nullopt;
  if (definition->variable == nullptr || definition->variable->space != "shared") {
    return Symbol{.kind = Symbol::Kind::kMemory, .slot = constant(loader_.address_of(*definition))};
  }
  if (!shared_.contains(definition->variable)) shared_[definition->variable] = place(*definition->variable);
  return shared_[definition->variable];
}

Linker::Symbol Linker::find(std::string_view name) {
  if (const auto local = find_local(name)) return *local;
  if (const auto special = find_special(name)) return *special;
  if (const auto global = find_global(name)) return *global;
  throw Unsupported(name.starts_with('%')
                        ? fmt::format("the register {}", name)
                        : fmt::format("{} is in none of the PTX files", ptx::demangle(name)));
}

Slot Linker::constant(std::uint64_t value) {
  const auto [entry, added] = constants_.try_emplace(value);
  if (added) program_.constants.emplace_back(entry->second = temporary(), value);
  return entry->second;
}

Slot Linker::temporary(std::uint32_t count) {
  if (count > kMostSlots - program_.slots) {
    throw ptx::Error(
        fmt::format("{}: {} has more than {} registers.", module_->path, program_.name, kMostSlots));
  }
  program_.slots += count;
  return program_.slots - count;
}

}  // namespace verbatim::gpu
