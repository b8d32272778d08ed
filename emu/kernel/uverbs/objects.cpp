#include "emu/kernel/uverbs/objects.hpp"

#include <cerrno>
#include <utility>

namespace verbatim::kernel::uverbs {

using nic::require;

// Objects are destroyed from newest to oldest, so none still has a dependent and `destroy` cannot throw. Only
// a PD can be newer than its dependent, after ibv_rereg_mr. PDs are skipped, since the NIC has nothing to
// release for them.
ObjectTable::~ObjectTable() {  // NOLINT(bugprone-exception-escape)
  for (auto position = objects_.end(); position != objects_.begin();) {
    const auto& [handle, object] = *std::prev(position);
    if (object.kind == ObjectKind::kPd) {
      --position;
    } else {
      destroy(handle, object.kind);
    }
  }
}

Handle ObjectTable::add(Object object) {
  for (const Handle dependency : object.dependencies) ++objects_.at(dependency).dependent_count;
  const Handle handle = next_handle_++;
  handles_[{object.kind, object.number}] = handle;
  objects_.emplace(handle, std::move(object));
  return handle;
}

const Object& ObjectTable::get(Handle handle) const {
  const auto found = objects_.find(handle);
  require(found != objects_.end(), ENOENT, "the handle is unknown");
  return found->second;
}

const Object& ObjectTable::get(Handle handle, ObjectKind kind) const {
  const Object& object = get(handle);
  require(object.kind == kind, EINVAL, "the handle names another kind of object");
  return object;
}

Handle ObjectTable::handle_of(ObjectKind kind, std::uint32_t number) const {
  const auto found = handles_.find({kind, number});
  require(found != handles_.end(), EINVAL, "this context has no object with that number");
  return found->second;
}

void ObjectTable::replace_dependencies(Handle handle, Handle dependency) {
  Object& object = objects_.at(handle);
  for (const Handle previous : object.dependencies) --objects_.at(previous).dependent_count;
  object.dependencies = {dependency};
  ++objects_.at(dependency).dependent_count;
}

void ObjectTable::destroy(Handle handle, ObjectKind kind) {
  const Object& object = get(handle, kind);
  require(object.dependent_count == 0, EBUSY, "other objects depend on the object");
  destroy_in_nic(object);
  for (const Handle dependency : object.dependencies) --objects_.at(dependency).dependent_count;
  handles_.erase({kind, object.number});
  objects_.erase(handle);
}

void ObjectTable::destroy_in_nic(const Object& object) {
  switch (object.kind) {
    case ObjectKind::kMemoryRegion:
    case ObjectKind::kMemoryWindow: nic_.keys().remove(object.number); break;
    case ObjectKind::kCq: nic_.destroy_cq(object.number); break;
    case ObjectKind::kSrq: nic_.destroy_srq(object.number); break;
    case ObjectKind::kQp:
      // An XRC target QP is destroyed when its last reference is dropped.
      if (!object.xrc_reference) nic_.destroy_qp(object.number);
      break;
    case ObjectKind::kMulticastAttachment:
      // ibv_detach_mcast may have detached the QP already.
      if (nic_.is_in_group(object.number, object.multicast_gid))
        nic_.detach_from_group(object.number, object.multicast_gid);
      break;
    default: break;
  }
}

}  // namespace verbatim::kernel::uverbs
