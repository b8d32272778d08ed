// One RDMA_VERBS_IOCTL call, read from the memory of the process that made it. The call names an object type
// and a method, and carries a list of attributes, each of which is an input or a buffer for an output. A
// missing attribute or a bad pointer throws nic::CommandError.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <vector>

#include "emu/memory/address_space.hpp"
#include "emu/nic/commands.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::kernel::uverbs {

using nic::require;

class Ioctl {
 public:
  using AttributeId = std::uint16_t;

  Ioctl(memory::AddressSpace& space, memory::Address header_address);

  std::uint16_t object_id() const { return object_id_; }
  std::uint16_t method_id() const { return method_id_; }
  bool has(AttributeId id) const;

  // Returns an attribute that holds a constant, an object's handle or a file descriptor.
  std::uint64_t value(AttributeId id) const { return get_attribute(id).data; }
  std::vector<std::uint8_t> input_bytes(AttributeId id) const;
  // As in Linux, an input that is shorter than T is padded with zeros.
  template <class T>
  T input(AttributeId id) const {
    const std::vector<std::uint8_t> data = input_bytes(id);
    T result{};
    std::copy_n(data.begin(), std::min(data.size(), sizeof result), reinterpret_cast<std::uint8_t*>(&result));
    return result;
  }
  template <class T>
  T input_or(AttributeId id, T fallback) const {
    return has(id) ? input<T>(id) : fallback;
  }

  // Returns the size of an output buffer in bytes, or 0 if the caller did not pass the buffer.
  std::size_t output_capacity(AttributeId id) const { return has(id) ? get_attribute(id).len : 0; }
  // These three truncate or zero-pad the data to fit the caller's buffer. They do nothing if there is none.
  void output_bytes(AttributeId id, std::span<const std::byte> data);
  void output_zeros(AttributeId id) { output_bytes(id, {}); }
  template <class T>
  void output(AttributeId id, const T& result) {
    output_bytes(id, std::as_bytes(std::span(&result, 1)));
  }
  // Stores a new object's handle in the attribute itself, rather than in a buffer.
  void output_handle(AttributeId id, std::uint64_t handle);

  // These two give the process a file that the ioctl has opened, such as an event channel. The simulator
  // cannot know which number the file descriptor will get in the process. So the caller takes it with
  // `release_descriptor` and sends it with the reply, and the process itself stores the number at
  // `descriptor_address()`. That address is in the attribute for the first function, and at the start of the
  // output buffer for the second.
  void output_descriptor(AttributeId id, FileDescriptor descriptor);
  void output_descriptor_in_buffer(AttributeId id, FileDescriptor descriptor);
  FileDescriptor release_descriptor() { return std::move(descriptor_); }
  memory::Address descriptor_address() const { return descriptor_address_; }

 private:
  const ib_uverbs_attr& get_attribute(AttributeId id) const;
  // Returns where the process holds the original of an element of `attributes_`.
  memory::Address address_of(const ib_uverbs_attr& attribute) const;

  memory::AddressSpace& space_;
  memory::Address attributes_address_;
  std::uint16_t object_id_ = 0;
  std::uint16_t method_id_ = 0;
  std::vector<ib_uverbs_attr> attributes_;
  FileDescriptor descriptor_;
  memory::Address descriptor_address_ = 0;
};

}  // namespace verbatim::kernel::uverbs
