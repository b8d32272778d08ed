// A fake process that makes uverbs ioctls on an emulated device, for commands_fuzzer.cpp. Each call starts
// out well formed, and the fuzzer's input may then corrupt it.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <unistd.h>

#include <map>

#include "emu/kernel/uverbs/context.hpp"
#include "emu/kernel/uverbs/dispatch.hpp"
#include "tests/fuzz/wqe_builder.hpp"

namespace verbatim::fuzz {

using kernel::uverbs::ObjectKind;

// One attribute of an ioctl.
struct Attribute {
  static constexpr std::size_t kOutputBytes = 512;

  // An attribute with only an ID is a buffer for an output, or for a new handle.
  explicit(false) Attribute(unsigned attribute_id)
      : Attribute(attribute_id, std::array<std::uint8_t, kOutputBytes>{}) {}
  template <class T>
  Attribute(unsigned attribute_id, const T& value)
      : id(attribute_id),
        bytes(reinterpret_cast<const std::uint8_t*>(&value),
              reinterpret_cast<const std::uint8_t*>(&value + 1)) {}

  std::uint16_t id;
  std::vector<std::uint8_t> bytes;
};

// One ioctl.
struct Call {
  unsigned object_id;
  unsigned method_id;
  std::vector<Attribute> attributes;
};

// An object that an earlier call created. It may have been destroyed since.
struct CreatedObject {
  std::uint64_t handle = 0;  // the driver's name for it, which later ioctls use
  std::uint32_t number = 0;  // the NIC's name for it, such as a QP number or a memory key
};

// The driver looks file descriptors up in /proc, so the fake process must have the fuzzer's own process ID.
// But no corrupted address may reach the fuzzer's own memory. So a dummy MMIO region covers every address
// that a Linux process can have, and the fake process's memory is above that, at kBase.
class Caller final : memory::MmioDevice {
 public:
  static constexpr memory::Address kBase = std::uint64_t{1} << 60;
  static constexpr std::uint64_t kMemoryBytes = 64 << 10;

  Caller(Input& input, kernel::uverbs::Driver& driver)
      : input_(input), context_(driver, /*nic_id=*/0, space_, kernel::ProcessCallbacks{}) {
    using memory::Region;
    const bool is_mapped =
        space_.map({.base = 0, .size = kBase / 2, .kind = Region::Kind::kMmio, .device = this}) &&
        space_.map(
            {.base = kBase, .size = kMemoryBytes, .kind = Region::Kind::kOwned, .bytes = memory_.data()});
    ensure(is_mapped, "the regions are disjoint");
  }

  Input& input() { return input_; }
  kernel::uverbs::Context& context() { return context_; }

  // The input picks one of the objects of a kind, or one of the file descriptors that earlier calls returned.
  // Once the input has run out, these pick the newest.
  CreatedObject pick_object(ObjectKind kind) { return pick_from(objects_[kind]); }
  std::uint64_t pick_handle(ObjectKind kind) { return pick_object(kind).handle; }
  std::uint32_t pick_number(ObjectKind kind) { return pick_object(kind).number; }
  std::uint64_t pick_descriptor() { return pick_from(descriptor_numbers_); }

  // These return the offset from kBase of room for a queue's ring, or for its doorbell record. Each call
  // takes the next slot in rotation, so two queues seldom share one.
  std::uint64_t next_ring_offset() { return kRingsOffset + kRingBytes * (rings_used_++ % kRingSlots); }
  std::uint64_t next_doorbell_record_offset() {
    return kRecordsOffset + kRecordBytes * (records_used_++ % kRecordSlots);
  }

  // Corrupts the call if the input says so, and makes it. Returns whether the call succeeded.
  bool make_call(Call call) {
    Attribute& corrupted = call.attributes[input_.read_below(call.attributes.size())];
    input_.maybe_corrupt(corrupted.bytes);
    if (happens_once_in(16)) corrupted.bytes.resize(input_.read_below(corrupted.bytes.size() + 1));
    write_to_memory(call);
    try {
      kernel::uverbs::Ioctl ioctl(space_, kBase + kIoctlOffset);
      kernel::uverbs::dispatch(context_, ioctl);
      keep_if_open(ioctl.release_descriptor());
    } catch (const nic::CommandError&) {
      return false;
    }
    record_new_objects();
    return true;
  }

 private:
  // The memory holds the payload data first, and then these areas.
  static constexpr std::uint64_t kRingsOffset = kDataBytes;
  static constexpr std::uint64_t kRingBytes = 4096;
  static constexpr std::uint64_t kRingSlots = 8;
  static constexpr std::uint64_t kRecordsOffset = 48 << 10;
  static constexpr std::uint64_t kRecordBytes = 8;
  static constexpr std::uint64_t kRecordSlots = 64;
  static constexpr std::uint64_t kIoctlOffset = 49 << 10;
  static constexpr std::uint64_t kBuffersOffset = 50 << 10;

  // The dummy MMIO region ignores stores.
  void store(std::uint64_t /*offset*/, std::span<const std::byte> /*data*/) override {}

  // Whether the input chooses an event that has a chance of 1 in `count`. It is false once the input has run
  // out.
  bool happens_once_in(unsigned count) { return input_.read_below(count) == count - 1; }

  template <class T>
  T pick_from(const std::vector<T>& candidates) {
    if (candidates.empty()) return {};
    return candidates[candidates.size() - 1 - input_.read_below(candidates.size())];
  }

  void keep_if_open(FileDescriptor file) {
    if (file.get() < 0) return;
    descriptor_numbers_.push_back(file.get());
    files_.push_back(std::move(file));
  }

  // Handles count up from 0, so the new objects are those up to the first handle that does not exist.
  void record_new_objects() {
    try {
      while (true) {
        const kernel::uverbs::Object& object = context_.objects().get(next_handle_);
        objects_[object.kind].push_back({.handle = next_handle_, .number = object.number});
        ++next_handle_;
      }
    } catch (const nic::CommandError&) {
      return;
    }
  }

  // Lays the call out as libibverbs would: a header, its attributes, and a buffer for each long attribute.
  void write_to_memory(const Call& call) {
    auto* const memory = reinterpret_cast<std::uint8_t*>(memory_.data());
    std::uint64_t attribute_offset = kIoctlOffset + sizeof(ib_uverbs_ioctl_hdr);
    std::uint64_t buffer_offset = kBuffersOffset;
    for (const auto& [id, bytes] : call.attributes) {
      ib_uverbs_attr attribute{};
      attribute.attr_id = id;
      attribute.len = bytes.size();
      if (bytes.size() <= sizeof attribute.data) {
        std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(&attribute.data));
      } else {
        std::ranges::copy(bytes, memory + buffer_offset);
        attribute.data = kBase + buffer_offset;
        buffer_offset += bytes.size();
      }
      std::memcpy(memory + attribute_offset, &attribute, sizeof attribute);
      attribute_offset += sizeof attribute;
    }
    ib_uverbs_ioctl_hdr header{};
    header.length = attribute_offset - kIoctlOffset;
    header.object_id = call.object_id;
    header.method_id = call.method_id;
    header.num_attrs = call.attributes.size();
    std::memcpy(memory + kIoctlOffset, &header, sizeof header);
    if (happens_once_in(4)) input_.maybe_corrupt({memory + kIoctlOffset, header.length});
  }

  Input& input_;
  std::vector<std::byte> memory_{kMemoryBytes};
  memory::AddressSpace space_{/*owner=*/0, getpid()};
  std::map<ObjectKind, std::vector<CreatedObject>> objects_;
  std::vector<FileDescriptor> files_;
  std::vector<std::uint64_t> descriptor_numbers_;  // of `files_`
  std::uint64_t next_handle_ = 0;                  // the first handle that is not yet in `objects_`
  std::uint64_t rings_used_ = 0;
  std::uint64_t records_used_ = 0;
  kernel::uverbs::Context context_;  // last, so that its queues are destroyed before their memory
};

}  // namespace verbatim::fuzz
