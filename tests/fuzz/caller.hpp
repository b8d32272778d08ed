// A process that makes uverbs calls, each of which an input may damage on its way.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <unistd.h>

#include <map>

#include "emu/kernel/uverbs/context.hpp"
#include "tests/fuzz/work.hpp"

namespace verbatim::fuzz {

using Kind = kernel::uverbs::Object::Kind;

struct Attribute {
  static constexpr std::uint16_t kOutput = 512;
  // An output, or room for a new handle.
  explicit(false) Attribute(unsigned number) : Attribute(number, std::array<std::uint8_t, kOutput>{}) {}
  template <class T>
  Attribute(unsigned number, const T& value)
      : id(number),
        bytes(reinterpret_cast<const std::uint8_t*>(&value),
              reinterpret_cast<const std::uint8_t*>(&value + 1)) {}

  std::uint16_t id;
  std::vector<std::uint8_t> bytes;
};

struct Call {
  unsigned object;
  unsigned method;
  std::vector<Attribute> attributes;
};

// The driver looks descriptors up in /proc, so the process has the fuzzer's own id. No address may then reach
// the fuzzer's memory: a device covers all that a real process can have, and the process's bytes lie above.
class Caller final : memory::Device {
 public:
  static constexpr memory::Address kBase = std::uint64_t{1} << 60;
  static constexpr std::uint64_t kSize = 64 << 10;

  Caller(Input& choices, kernel::uverbs::Driver& driver)
      : input(choices),
        context(
            driver, 0, space_, [](const std::string& /*feature*/) {}, [] {}) {
    ensure(space_.map({0, kBase / 2, memory::Region::Kind::kMmio, false, nullptr, this}) &&
               space_.map({kBase, kSize, memory::Region::Kind::kOwned, false, bytes_.data()}),
           "the regions are disjoint");
  }

  // Of an object of that kind, by default the newest. It may have been destroyed.
  std::uint64_t handle(Kind kind) { return choose(objects_[kind]).first; }
  std::uint32_t number(Kind kind) { return choose(objects_[kind]).second; }
  std::pair<std::uint64_t, std::uint32_t> object(Kind kind) { return choose(objects_[kind]); }
  std::uint64_t descriptor() { return choose(numbers_); }
  // Offsets from kBase, behind the data. Two queues seldom share one.
  std::uint64_t new_ring() { return kDataBytes + 4096 * (rings_++ % 8); }
  std::uint64_t new_record() { return kRecords + 8 * (records_++ % 64); }

  // False if it is refused.
  bool make(Call call) {
    Attribute& victim = call.attributes[input.below(call.attributes.size())];
    input.damage(victim.bytes);
    if (input.below(16) == 15) victim.bytes.resize(input.below(victim.bytes.size() + 1));
    lay_out(call);
    bool done = false;
    try {
      kernel::uverbs::Ioctl ioctl(space_, kBase + kHeader);
      context.execute(ioctl);
      done = true;
      if (Descriptor file = ioctl.take_descriptor(); file.get() >= 0)
        numbers_.push_back(files_.emplace_back(std::move(file)).get());
      for (;; ++known_) {
        const kernel::uverbs::Object& added = context.objects().get(known_);
        objects_[added.kind].emplace_back(known_, added.number);
      }
    } catch (const nic::CommandError&) {
      return done;
    }
  }

  Input& input;

 private:
  static constexpr std::uint64_t kRecords = 48 << 10;
  static constexpr std::uint64_t kHeader = 49 << 10;
  static constexpr std::uint64_t kBuffers = 50 << 10;

  void store(std::uint64_t /*offset*/, std::span<const std::byte> /*data*/) override {}

  template <class T>
  T choose(const std::vector<T>& all) {
    return all.empty() ? T{} : all[all.size() - 1 - input.below(all.size())];
  }

  void lay_out(const Call& call) {
    auto* const memory = reinterpret_cast<std::uint8_t*>(bytes_.data());
    std::uint64_t end = kHeader + sizeof(ib_uverbs_ioctl_hdr);
    std::uint64_t buffer = kBuffers;
    for (const auto& [id, bytes] : call.attributes) {
      ib_uverbs_attr attribute{};
      attribute.attr_id = id;
      attribute.len = bytes.size();
      const bool fits = bytes.size() <= sizeof attribute.data;
      std::ranges::copy(bytes, fits ? reinterpret_cast<std::uint8_t*>(&attribute.data) : memory + buffer);
      if (!fits) attribute.data = kBase + std::exchange(buffer, buffer + bytes.size());
      std::memcpy(memory + std::exchange(end, end + sizeof attribute), &attribute, sizeof attribute);
    }
    ib_uverbs_ioctl_hdr header{};
    header.length = end - kHeader;
    header.object_id = call.object;
    header.method_id = call.method;
    header.num_attrs = call.attributes.size();
    std::memcpy(memory + kHeader, &header, sizeof header);
    if (input.below(4) == 3) input.damage({memory + kHeader, header.length});
  }

  std::vector<std::byte> bytes_{kSize};
  memory::AddressSpace space_{0, getpid()};
  std::map<Kind, std::vector<std::pair<std::uint64_t, std::uint32_t>>> objects_;
  std::vector<Descriptor> files_;
  std::vector<std::uint64_t> numbers_;  // of those
  std::uint64_t known_ = 0;             // the first handle that has not been seen
  std::uint64_t rings_ = 0;
  std::uint64_t records_ = 0;

 public:
  kernel::uverbs::Context context;  // last, so that its queues go before their memory
};

}  // namespace verbatim::fuzz
