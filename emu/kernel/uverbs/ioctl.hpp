// One RDMA_VERBS_IOCTL, read from the process that made it. Failures throw nic::CommandError.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <vector>

#include "emu/memory/address_space.hpp"
#include "emu/nic/commands.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::kernel::uverbs {

using nic::require;

class Ioctl {
 public:
  using Id = std::uint16_t;

  Ioctl(memory::AddressSpace& space, memory::Address header);

  Id object() const { return object_; }
  Id method() const { return method_; }
  bool has(Id id) const;

  // A constant, a handle or a descriptor.
  std::uint64_t value(Id id) const { return find(id).data; }
  std::vector<std::uint8_t> bytes(Id id) const;
  // As the kernel does, this pads a shorter input with zeros.
  template <class T>
  T input(Id id) const {
    const std::vector<std::uint8_t> data = bytes(id);
    T result{};
    std::copy_n(data.begin(), std::min(data.size(), sizeof result), reinterpret_cast<std::uint8_t*>(&result));
    return result;
  }

  template <class T>
  T input_or(Id id, T otherwise) const {
    return has(id) ? input<T>(id) : otherwise;
  }

  // 0 if the output was not asked for.
  std::size_t capacity(Id id) const { return has(id) ? find(id).len : 0; }
  // Cut or padded with zeros to the caller's size.
  void output_bytes(Id id, std::span<const std::byte> data);
  template <class T>
  void output(Id id, const T& result) {
    output_bytes(id, std::as_bytes(std::span(&result, 1)));
  }
  void output_handle(Id id, std::uint64_t handle);

  // The descriptor goes along with the reply, and the process stores its number at `descriptor_place`.
  void output_descriptor(Id id, Descriptor descriptor);
  // The same, where the number is the start of an output.
  void output_descriptor_within(Id id, Descriptor descriptor);
  Descriptor take_descriptor() { return std::move(descriptor_); }
  memory::Address descriptor_place() const { return descriptor_place_; }

 private:
  const ib_uverbs_attr& find(Id id) const;
  memory::Address place_of(const ib_uverbs_attr& attribute) const;

  memory::AddressSpace& space_;
  memory::Address first_attribute_;
  Id object_ = 0;
  Id method_ = 0;
  std::vector<ib_uverbs_attr> attributes_;
  Descriptor descriptor_;
  memory::Address descriptor_place_ = 0;
};

}  // namespace verbatim::kernel::uverbs
