// The table of the objects that a process has created through one uverbs device. Verbs and DEVX share the
// table, because DEVX commands refer to verbs objects by their hardware numbers. A context can refer only to
// the objects in its own table.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "emu/nic/nic.hpp"

namespace verbatim::kernel::uverbs {

// The name by which a process refers to an object in its ioctls. Handles count up from 0.
using Handle = std::uint64_t;

enum class ObjectKind : std::uint8_t {
  kPd,
  kMemoryRegion,
  kMemoryWindow,  // also an indirect key that DEVX created
  kXrcd,
  kAddressHandle,
  kUar,   // a user access region, which is a page of doorbell registers
  kUmem,  // memory that is registered with DEVX, to hold queues and doorbell records
  kCq,
  kSrq,
  kQp,
  kMulticastAttachment,  // a QP's attachment to a multicast group, if DEVX made it
};

// The name by which the NIC refers to an object.
struct HardwareId {
  ObjectKind kind;
  std::uint32_t number;

  auto operator<=>(const HardwareId&) const = default;
};

struct Object {
  ObjectKind kind;
  std::uint32_t number = 0;            // the hardware number, such as a QPN, a CQN or a memory key
  std::vector<Handle> dependencies{};  // the objects that cannot be destroyed while this one exists
  std::uint32_t dependent_count = 0;   // how many objects depend on this one

  // Each of the remaining fields applies only to some kinds.
  memory::Address umem_address = 0;
  std::uint64_t umem_bytes = 0;
  std::uint64_t uar_file_offset = 0;
  bool sq_sig_all = false;  // of a QP; kept only so that ibv_query_qp can return it
  nic::Gid multicast_gid{};
  // Keeps an XRC domain or an XRC target QP alive until the last process has destroyed its handle.
  std::shared_ptr<void> xrc_reference{};
};

// A function that is given an unknown handle or number, or one of the wrong kind, throws nic::CommandError.
class ObjectTable {
 public:
  explicit ObjectTable(nic::Nic& nic) : nic_(nic) {}
  ObjectTable(const ObjectTable&) = delete;
  ObjectTable& operator=(const ObjectTable&) = delete;
  ~ObjectTable();  // NOLINT(bugprone-exception-escape): see the definition

  Handle add(Object object);
  const Object& get(Handle handle) const;
  const Object& get(Handle handle, ObjectKind kind) const;
  std::uint32_t number_of(Handle handle, ObjectKind kind) const { return get(handle, kind).number; }
  Handle handle_of(ObjectKind kind, std::uint32_t number) const;
  // Replaces all dependencies of the object `handle` with the one given.
  void replace_dependencies(Handle handle, Handle dependency);
  // Destroys the object in the NIC too. Fails with EBUSY while other objects depend on it.
  void destroy(Handle handle, ObjectKind kind);

 private:
  void destroy_in_nic(const Object& object);

  nic::Nic& nic_;
  std::map<Handle, Object> objects_;
  std::map<HardwareId, Handle> handles_;
  Handle next_handle_ = 0;
};

}  // namespace verbatim::kernel::uverbs
