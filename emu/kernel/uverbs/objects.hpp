// The objects of one open device, by handle. Verbs and DEVX share one table, since DEVX commands name verbs
// objects by their hardware numbers. A context can name only its own.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "emu/nic/nic.hpp"

namespace verbatim::kernel::uverbs {

using Handle = std::uint64_t;

struct Object {
  enum class Kind : std::uint8_t {
    kPd,
    kMemoryRegion,
    kMemoryWindow,
    kXrcd,
    kAddressHandle,
    kUar,
    kUmem,
    kCq,
    kSrq,
    kQp,
    kMembership,  // of a QP in a multicast group, made through DEVX
  };
  Kind kind;
  std::uint32_t number = 0;
  std::vector<Handle> uses{};   // these cannot be destroyed before it
  memory::Address address = 0;  // of a umem; of a UAR, its offset in the device file
  std::uint64_t length = 0;
  std::uint32_t users = 0;
  bool signals_all = false;
  nic::Gid group{};
  // Of an XRC domain or receive QP, which lasts until the last process has let go of it.
  std::shared_ptr<void> shared{};
};

class Objects {
 public:
  explicit Objects(nic::Nic& nic) : nic_(nic) {}
  Objects(const Objects&) = delete;
  Objects& operator=(const Objects&) = delete;
  ~Objects();  // NOLINT(bugprone-exception-escape): see its definition

  Handle add(Object object);
  const Object& get(Handle handle) const;
  const Object& get(Handle handle, Object::Kind kind) const;
  std::uint32_t number(Handle handle, Object::Kind kind) const { return get(handle, kind).number; }
  // It then uses only `used`.
  void move(Handle handle, Handle used);
  Handle find(Object::Kind kind, std::uint64_t number) const;
  void destroy(Handle handle, Object::Kind kind);

 private:
  nic::Nic& nic_;
  std::map<Handle, Object> objects_;
  std::map<std::pair<Object::Kind, std::uint64_t>, Handle> by_number_;
  Handle next_ = 0;
};

}  // namespace verbatim::kernel::uverbs
