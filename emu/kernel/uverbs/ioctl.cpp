#include "emu/kernel/uverbs/ioctl.hpp"

#include <cstddef>

namespace verbatim::kernel::uverbs {

Ioctl::Ioctl(memory::AddressSpace& space, memory::Address header_address)
    : space_(space), attributes_address_(header_address + sizeof(ib_uverbs_ioctl_hdr)) {
  constexpr std::size_t kMaxIoctlBytes = 4096;  // one page, as in Linux
  ib_uverbs_ioctl_hdr header{};
  require(space.load(header_address, header), EFAULT, "the header cannot be read");
  const std::size_t expected_bytes = sizeof header + header.num_attrs * sizeof(ib_uverbs_attr);
  require(header.length <= kMaxIoctlBytes && header.length == expected_bytes, EINVAL,
          "the header's length is wrong");
  object_id_ = header.object_id;
  method_id_ = header.method_id;
  attributes_.resize(header.num_attrs);
  require(space.read(attributes_address_, std::as_writable_bytes(std::span(attributes_))), EFAULT,
          "the attributes cannot be read");
}

bool Ioctl::has(AttributeId id) const {
  return std::ranges::find(attributes_, id, &ib_uverbs_attr::attr_id) != attributes_.end();
}

const ib_uverbs_attr& Ioctl::get_attribute(AttributeId id) const {
  const auto found = std::ranges::find(attributes_, id, &ib_uverbs_attr::attr_id);
  require(found != attributes_.end(), EINVAL, "a mandatory attribute is missing");
  return *found;
}

memory::Address Ioctl::address_of(const ib_uverbs_attr& attribute) const {
  const auto index = static_cast<std::size_t>(&attribute - attributes_.data());
  return attributes_address_ + index * sizeof attribute;
}

std::vector<std::uint8_t> Ioctl::input_bytes(AttributeId id) const {
  const ib_uverbs_attr& attribute = get_attribute(id);
  std::vector<std::uint8_t> data(attribute.len);
  // An input of up to eight bytes is stored in the attribute. For a longer one, the attribute is a pointer.
  if (data.size() <= sizeof attribute.data) {
    std::copy_n(reinterpret_cast<const std::uint8_t*>(&attribute.data), data.size(), data.begin());
  } else {
    require(space_.read(attribute.data, std::as_writable_bytes(std::span(data))), EFAULT,
            "an input cannot be read");
  }
  return data;
}

void Ioctl::output_bytes(AttributeId id, std::span<const std::byte> data) {
  if (!has(id)) return;
  const ib_uverbs_attr& attribute = get_attribute(id);
  std::vector<std::byte> resized(data.begin(), data.end());
  resized.resize(attribute.len);
  require(space_.write(attribute.data, resized), EFAULT, "an output cannot be written");
  const std::uint16_t flags = attribute.flags | UVERBS_ATTR_F_VALID_OUTPUT;
  require(space_.store(address_of(attribute) + offsetof(ib_uverbs_attr, flags), flags), EFAULT,
          "an attribute's flags cannot be written");
}

void Ioctl::output_handle(AttributeId id, std::uint64_t handle) {
  require(space_.store(address_of(get_attribute(id)) + offsetof(ib_uverbs_attr, data), handle), EFAULT,
          "a handle cannot be written");
}

void Ioctl::output_descriptor(AttributeId id, FileDescriptor descriptor) {
  // The process will store the file descriptor's number in the attribute's 64-bit `data` field. That number
  // is an int, which fills only the low half, so the whole field is cleared first.
  output_handle(id, 0);
  descriptor_ = std::move(descriptor);
  descriptor_address_ = address_of(get_attribute(id)) + offsetof(ib_uverbs_attr, data);
}

void Ioctl::output_descriptor_in_buffer(AttributeId id, FileDescriptor descriptor) {
  require(output_capacity(id) >= sizeof(int), ENOSPC, "the buffer has no room for a descriptor");
  output_zeros(id);
  descriptor_ = std::move(descriptor);
  descriptor_address_ = get_attribute(id).data;
}

}  // namespace verbatim::kernel::uverbs
