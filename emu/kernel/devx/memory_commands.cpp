// The firmware commands that create protection domains and memory keys.
#include <array>

#include "emu/kernel/devx/command.hpp"

namespace verbatim::kernel::devx {
namespace {

Object alloc_pd(Context& context, const BitView& /*in*/) {
  return {.kind = ObjectKind::kPd, .number = context.nic().allocate_pd()};
}

// The NIC model maps an indirect key to one range of one region, so the entries must follow each other.
void require_contiguous_entries(Context& context, const BitView& in, const nic::WindowBinding& binding) {
  constexpr std::uint32_t kMaxEntries = 1 << 16;  // an arbitrary bound on the loop below
  const std::uint64_t entry_count = in.get(create_mkey_in::kEntryCount);
  const std::uint64_t bytes_per_entry = std::uint64_t{1}
                                        << in.at(create_mkey_in::kMkc).get(mkc::kLogEntitySize);
  require(entry_count <= kMaxEntries && binding.length <= entry_count * bytes_per_entry, EINVAL,
          "the entries do not cover the key");
  for (std::uint64_t i = 1; i < entry_count; ++i) {
    const BitView entry = in.at(create_mkey_in::kEntries + i * ksm::kEntryBits);
    const bool follows = entry.get(ksm::kMkey) == binding.region &&
                         entry.get<std::uint64_t>(ksm::kAddress) == binding.address + i * bytes_per_entry;
    if (!follows) context.fail_unsupported("an indirect key over more than one range");
  }
}

// Only KSM keys are supported. Such a key is indirect: it is a list of equally large ranges of other keys.
// UCX sends its atomics through such a key, whose addresses are offset from those of the memory region. On
// CPUs where UCX enables relaxed ordering, it adds that offset even if the device has no KSM keys, so it
// cannot work without them.
Object create_mkey(Context& context, const BitView& in) {
  const BitView fields = in.at(create_mkey_in::kMkc);
  const std::uint32_t access_mode =
      (fields.get(mkc::kAccessMode4To2) << 2) | fields.get(mkc::kAccessMode1To0);
  // The `free` bit asks for a key that is not yet valid.
  if (access_mode != mkc::kAccessModeKsm || fields.get<bool>(mkc::kFree))
    context.fail_unsupported("a DEVX key that is not a valid KSM key");

  const BitView first_entry = in.at(create_mkey_in::kEntries);
  const nic::WindowBinding binding{
      .tag = fields.get<std::uint8_t>(mkc::kMkey7To0),
      .access = read_access(fields, {{mkc::kLw, nic::kLocalWrite},
                                     {mkc::kRw, nic::kRemoteWrite},
                                     {mkc::kRr, nic::kRemoteRead},
                                     {mkc::kA, nic::kRemoteAtomic}}),
      .region = first_entry.get(ksm::kMkey),
      .address = first_entry.get<std::uint64_t>(ksm::kAddress),
      .iova = fields.get<std::uint64_t>(mkc::kStartAddr),
      .length = fields.get<std::uint64_t>(mkc::kLen),
  };
  require_contiguous_entries(context, in, binding);

  Dependencies dependencies(context.objects());
  const std::uint32_t pd = dependencies.add(ObjectKind::kPd, fields.get(mkc::kPd));
  return {.kind = ObjectKind::kMemoryWindow,
          .number = context.nic().keys().add_indirect(pd, binding),
          .dependencies = dependencies.handles()};
}

}  // namespace

std::span<const Command> memory_commands() {
  static constexpr auto kCommands = std::to_array<Command>({
      {.opcode = kAllocPd, .create = alloc_pd},
      {.opcode = kCreateMkey, .create = create_mkey},
  });
  return kCommands;
}

}  // namespace verbatim::kernel::devx
