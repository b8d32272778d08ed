#include "emu/kernel/uverbs/objects.hpp"

#include <cerrno>
#include <utility>

namespace verbatim::kernel::uverbs {

using nic::require;

// Only a PD can be newer than an object that uses it, so none of these calls can be refused.
Objects::~Objects() {  // NOLINT(bugprone-exception-escape)
  for (auto next = objects_.end(); next != objects_.begin();) {
    const auto& [handle, object] = *std::prev(next);
    if (object.kind == Object::Kind::kPd) {
      --next;
    } else {
      destroy(handle, object.kind);
    }
  }
}

Handle Objects::add(Object object) {
  for (const Handle used : object.uses) ++objects_.at(used).users;
  by_number_[{object.kind, object.number}] = next_;
  objects_.emplace(next_, std::move(object));
  return next_++;
}

const Object& Objects::get(Handle handle) const {
  const auto found = objects_.find(handle);
  require(found != objects_.end(), ENOENT, "no such handle");
  return found->second;
}

const Object& Objects::get(Handle handle, Object::Kind kind) const {
  require(get(handle).kind == kind, EINVAL, "the handle is of another kind");
  return get(handle);
}

Handle Objects::find(Object::Kind kind, std::uint64_t number) const {
  const auto found = by_number_.find({kind, number});
  require(found != by_number_.end(), EINVAL, "this context has no object of that number");
  return found->second;
}

void Objects::move(Handle handle, Handle used) {
  for (const Handle old : std::exchange(objects_.at(handle).uses, {used})) --objects_.at(old).users;
  ++objects_.at(used).users;
}

void Objects::destroy(Handle handle, Object::Kind kind) {
  const Object& object = get(handle, kind);
  require(object.users == 0, EBUSY, "the object is in use");
  if (kind == Object::Kind::kMemoryRegion || kind == Object::Kind::kMemoryWindow)
    nic_.keys().remove(object.number);
  if (kind == Object::Kind::kCq) nic_.destroy_cq(object.number);
  if (kind == Object::Kind::kSrq) nic_.destroy_srq(object.number);
  // A verb may have left the group already.
  if (kind == Object::Kind::kMembership && nic_.is_member(object.number, object.group))
    nic_.detach(object.number, object.group);
  if (kind == Object::Kind::kQp && !object.shared) nic_.destroy_qp(object.number);
  for (const Handle used : object.uses) --objects_.at(used).users;
  by_number_.erase({kind, object.number});
  objects_.erase(handle);
}

}  // namespace verbatim::kernel::uverbs
