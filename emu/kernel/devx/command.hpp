// DEVX lets a program send commands straight to the NIC's firmware. This header defines how the emulated
// firmware lists its commands, and has the helpers that their handlers share.
//
// To add a command, put its opcode and layout in mlx5_ifc.hpp. Then write its handler in the *_commands.cpp
// file of its family, and add a row to the table at the end of that file.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "emu/kernel/devx/mlx5_ifc.hpp"
#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::devx {

using nic::require;
using uverbs::Context;
using uverbs::Object;
using uverbs::ObjectKind;

// One firmware command. Exactly one handler is set, according to the mlx5dv function that sends the command.
// `in` is the command's input, and `out` is its output, which starts as zeros. A handler rejects bad
// parameters by throwing nic::CommandError, and a missing feature with Context::fail_unsupported.
struct Command {
  Opcode opcode;
  // For mlx5dv_devx_general_cmd.
  void (*general)(Context& context, const BitView& in, const BitView& out) = nullptr;
  // For mlx5dv_devx_obj_create. The handler returns the new entry for the context's object table.
  Object (*create)(Context& context, const BitView& in) = nullptr;
  // For mlx5dv_devx_obj_modify and mlx5dv_devx_obj_query, on an object of the kind `object_kind`.
  void (*on_object)(Context& context, const Object& object, const BitView& in, const BitView& out) = nullptr;
  ObjectKind object_kind{};
};

// The tables of the four families. Each is defined in the file of the same name.
std::span<const Command> device_commands();
std::span<const Command> memory_commands();
std::span<const Command> queue_commands();
std::span<const Command> qp_commands();

// Collects the objects that a new object refers to, and checks that each belongs to the context.
class Dependencies {
 public:
  explicit Dependencies(const uverbs::ObjectTable& objects) : objects_(objects) {}

  // Records the object with the given hardware number, and returns that number.
  std::uint32_t add(ObjectKind kind, std::uint32_t number) {
    handles_.push_back(objects_.handle_of(kind, number));
    return number;
  }

  // Records a umem, which is memory that the program has registered with DEVX, and returns the virtual
  // address of a range within it.
  memory::Address add_umem_range(std::uint32_t umem_id, std::uint64_t offset, std::uint64_t bytes) {
    add(ObjectKind::kUmem, umem_id);
    const Object& umem = objects_.get(handles_.back());
    require(offset <= umem.umem_bytes && bytes <= umem.umem_bytes - offset, EINVAL,
            "the range reaches past the end of its umem");
    return umem.umem_address + offset;
  }

  const std::vector<uverbs::Handle>& handles() const { return handles_; }

 private:
  const uverbs::ObjectTable& objects_;
  std::vector<uverbs::Handle> handles_;
};

// A one-bit field that grants an access right.
struct AccessField {
  Field field;
  nic::Access access;
};

// Returns the rights whose fields are set in `structure`.
inline std::uint8_t read_access(const BitView& structure, std::initializer_list<AccessField> fields) {
  std::uint8_t access = 0;
  for (const AccessField& each : fields) {
    if (structure.get<bool>(each.field)) access |= each.access;
  }
  return access;
}

// Returns the base-2 logarithm rounded down, and 0 for 0.
inline std::uint64_t floor_log2(std::uint32_t value) {
  return static_cast<std::uint64_t>(std::bit_width(value / 2));
}

}  // namespace verbatim::kernel::devx
