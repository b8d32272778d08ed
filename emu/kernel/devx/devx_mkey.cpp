// Indirect keys with entries of a fixed size (KSM). UCX sends its atomics through one, at shifted addresses.
// On the CPUs where it turns relaxed ordering on, it shifts them even if the device has no such keys.
#include "emu/kernel/devx/devx.hpp"

namespace verbatim::kernel::uverbs::devx {

Object create_mkey(Context& context, const Bits& in) {
  constexpr std::uint32_t kKsm = 3;
  constexpr std::uint32_t kMostEntries = 1 << 16;
  const Bits fields = in.at(mkc::kContext);
  if ((fields.get(mkc::kAccessMode4To2) << 2 | fields.get(mkc::kAccessMode1To0)) != kKsm ||
      fields.get<bool>(mkc::kFree))
    context.refuse("a DEVX key that is not a valid KSM key");
  const auto right = [&](Field field, nic::Access access) {
    return fields.get<bool>(field) ? access : nic::kLocalRead;
  };
  const Bits first = in.at(mkc::kEntries);
  const nic::Binding binding{.tag = fields.get<std::uint8_t>(mkc::kMkey7To0),
                             .access = static_cast<std::uint8_t>(
                                 right(mkc::kLw, nic::kLocalWrite) | right(mkc::kRw, nic::kRemoteWrite) |
                                 right(mkc::kRr, nic::kRemoteRead) | right(mkc::kA, nic::kRemoteAtomic)),
                             .region = first.get(mkc::kEntryMkey),
                             .address = first.get<std::uint64_t>(mkc::kEntryAddress),
                             .iova = fields.get<std::uint64_t>(mkc::kStartAddr),
                             .length = fields.get<std::uint64_t>(mkc::kLen)};
  const std::uint64_t entries = in.get(mkc::kEntryCount);
  const std::uint64_t entity = std::uint64_t{1} << fields.get(mkc::kLogEntitySize);
  nic::require(entries <= kMostEntries && binding.length <= entries * entity, EINVAL,
               "the entries do not cover the key");
  for (std::uint64_t at = 1; at < entries; ++at) {
    const Bits entry = first.at(at * mkc::kEntryBits);
    if (entry.get(mkc::kEntryMkey) != binding.region ||
        entry.get<std::uint64_t>(mkc::kEntryAddress) != binding.address + at * entity)
      context.refuse("an indirect key over more than one range");
  }
  const Handle pd = context.objects().find(Object::Kind::kPd, fields.get(mkc::kPd));
  return {Object::Kind::kMemoryWindow,
          context.nic().keys().add_indirect(context.objects().get(pd).number, binding),
          {pd}};
}

}  // namespace verbatim::kernel::uverbs::devx
