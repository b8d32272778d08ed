#include "emu/kernel/uverbs/ioctl.hpp"

#include <cstddef>
#include <cstring>

namespace verbatim::kernel::uverbs {
namespace {

constexpr std::size_t kLargestHeader = 4096;

}  // namespace

Ioctl::Ioctl(memory::AddressSpace& space, memory::Address header)
    : space_(space), first_attribute_(header + sizeof(ib_uverbs_ioctl_hdr)) {
  ib_uverbs_ioctl_hdr fields{};
  require(space.load(header, fields), EFAULT, "the header cannot be read");
  require(fields.length <= kLargestHeader &&
              fields.length == sizeof fields + fields.num_attrs * sizeof(ib_uverbs_attr),
          EINVAL, "the header's length is wrong");
  object_ = fields.object_id;
  method_ = fields.method_id;
  attributes_.resize(fields.num_attrs);
  require(space.read(first_attribute_, std::as_writable_bytes(std::span(attributes_))), EFAULT,
          "the attributes cannot be read");
}

bool Ioctl::has(Id id) const { return std::ranges::count(attributes_, id, &ib_uverbs_attr::attr_id) > 0; }

const ib_uverbs_attr& Ioctl::find(Id id) const {
  const auto found = std::ranges::find(attributes_, id, &ib_uverbs_attr::attr_id);
  require(found != attributes_.end(), EINVAL, "a mandatory attribute is missing");
  return *found;
}

memory::Address Ioctl::place_of(const ib_uverbs_attr& attribute) const {
  return first_attribute_ + static_cast<std::size_t>(&attribute - attributes_.data()) * sizeof attribute;
}

// An input of up to eight bytes sits in the attribute itself.
std::vector<std::uint8_t> Ioctl::bytes(Id id) const {
  const ib_uverbs_attr& attribute = find(id);
  std::vector<std::uint8_t> data(attribute.len);
  if (data.size() <= sizeof attribute.data) {
    std::copy_n(reinterpret_cast<const std::uint8_t*>(&attribute.data), data.size(), data.begin());
  } else {
    require(space_.read(attribute.data, std::as_writable_bytes(std::span(data))), EFAULT,
            "an input cannot be read");
  }
  return data;
}

void Ioctl::output_bytes(Id id, std::span<const std::byte> data) {
  if (!has(id)) return;
  const ib_uverbs_attr& attribute = find(id);
  std::vector<std::byte> padded(data.begin(), data.end());
  padded.resize(attribute.len);
  const std::uint16_t flags = attribute.flags | UVERBS_ATTR_F_VALID_OUTPUT;
  require(space_.write(attribute.data, padded) &&
              space_.store(place_of(attribute) + offsetof(ib_uverbs_attr, flags), flags),
          EFAULT, "an output cannot be written");
}

void Ioctl::output_handle(Id id, std::uint64_t handle) {
  require(space_.store(place_of(find(id)) + offsetof(ib_uverbs_attr, data), handle), EFAULT,
          "a handle cannot be written");
}

void Ioctl::output_descriptor_within(Id id, Descriptor descriptor) {
  require(capacity(id) >= sizeof(int), ENOSPC, "no room for the descriptor");
  output_bytes(id, {});
  descriptor_ = std::move(descriptor);
  descriptor_place_ = find(id).data;
}

void Ioctl::output_descriptor(Id id, Descriptor descriptor) {
  output_handle(id, 0);
  descriptor_ = std::move(descriptor);
  descriptor_place_ = place_of(find(id)) + offsetof(ib_uverbs_attr, data);
}

}  // namespace verbatim::kernel::uverbs
