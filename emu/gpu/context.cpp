#include "emu/gpu/context.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbatim::gpu {
namespace {

constexpr std::uint64_t kChunk = 1 << 20;
constexpr std::size_t kPrintBuffer = 8 << 20;
constexpr memory::Actor kCopyEngine{memory::Actor::Kind::kCopyEngine};

// A copy between two GPUs. The source's engine stores the bytes over NVLink.
class LinkCopy final : public Operation {
 public:
  LinkCopy(Gpu& gpu, const PeerAccess& access, std::function<void()> move)
      : gpu_(gpu), access_(access), move_(std::move(move)) {}
  ~LinkCopy() override { transfers_->progress = nullptr; }

  void start() override {
    leave_work_queue();
    transfers_->progress = [this] {
      if (transfers_->storing > 0) return;
      move_();
      finish();
    };
    gpu_.peer_links()->start(access_, gpu_.now() + gpu_.profile().copy_setup, transfers_);
  }

 private:
  Gpu& gpu_;
  PeerAccess access_;
  std::function<void()> move_;
  std::shared_ptr<Transfers> transfers_ = std::make_shared<Transfers>();
};

}  // namespace

bool Context::can_launch(const Program& program, const Shape& shape) const {
  const Profile& profile = gpu_.profile();
  const auto within = [](const Dimensions& size, const Dimensions& limit) {
    return std::ranges::equal(
        size, limit, [](std::uint32_t value, std::uint32_t most) { return value > 0 && value <= most; });
  };
  return within(shape.grid, {INT32_MAX, 65535, 65535}) && within(shape.block, {1024, 1024, 64}) &&
         shape.threads() <= profile.threads_per_block &&
         std::uint64_t{program.shared_bytes} + shape.dynamic_shared <= profile.shared_per_block;
}

Marker Context::launch(Streams::Id stream, const Program& program, const Shape& shape,
                       std::vector<std::byte> parameters, const Placement& placement) {
  return streams_.enqueue(stream,
                          std::make_unique<Launch>(*this, program, shape, placement, std::move(parameters)));
}

bool Context::on_gpu(Address address, std::uint64_t size) const {
  const memory::Region* region = space_.find(address, size);
  return region != nullptr && region->on_gpu;
}

Time Context::transfer_time(Address to, Address from, std::uint64_t size) const {
  const Profile& profile = gpu_.profile();
  if (!on_gpu(to, size) || !on_gpu(from, size)) return profile.copy_setup + profile.host_copy.time_for(size);
  const bool within = space_.find(to, size)->gpu == space_.find(from, size)->gpu;
  return profile.copy_setup + (within ? profile.device_copy : profile.peer_copy).time_for(size);
}

Marker Context::copy(Streams::Id stream, Address to, Address from, std::uint64_t size) {
  const Time duration = transfer_time(to, from, size);
  if (space_.find(from, size) == nullptr && on_gpu(to, size)) {
    std::vector<std::byte> staged(size);
    if (!space_.read(from, staged, kCopyEngine)) lose(from);
    return streams_.enqueue(stream, duration, [this, to, staged = std::move(staged)] {
      if (!space_.write(to, staged, kCopyEngine)) lose(to);
    });
  }
  const auto move = [=, this] {
    std::vector<std::byte> buffer(std::min(size, kChunk));
    for (std::uint64_t done = 0; done < size; done += kChunk) {
      const auto chunk = std::span(buffer).first(std::min(size - done, kChunk));
      if (!space_.read(from + done, chunk, kCopyEngine)) return lose(from + done);
      if (!space_.write(to + done, chunk, kCopyEngine)) return lose(to + done);
    }
  };
  if (gpu_.peer_links() != nullptr && size > 0 && on_gpu(to, size) && on_gpu(from, size)) {
    const PeerAccess access{space_.find(from, size)->gpu, space_.find(to, size)->gpu, size, true};
    if (access.from != access.to)
      return streams_.enqueue(stream, std::make_unique<LinkCopy>(gpu_, access, move));
  }
  return streams_.enqueue(stream, duration, move);
}

Marker Context::fill(Streams::Id stream, Address to, std::byte value, std::uint64_t size) {
  return streams_.enqueue(stream, transfer_time(to, to, size), [=, this] {
    const std::vector<std::byte> buffer(std::min(size, kChunk), value);
    for (std::uint64_t done = 0; done < size; done += kChunk) {
      if (!space_.write(to + done, std::span(buffer).first(std::min(size - done, kChunk)), kCopyEngine)) {
        return lose(to + done);
      }
    }
  });
}

void Context::lose(Address address) {
  fail({gpu_.id(), space_.owner(), "a copy", 0, 0, {}},
       {Fault::Kind::kIllegalAddress, fmt::format("the memory at {:#x} is gone or protected", address), 0});
}

void Context::fail(const ThreadPlace& place, const Fault& fault) {
  if (fault_) return;
  fault_ = fault;
  // A real GPU would have stopped with its process, before the memory went.
  if (gpu_.observer() != nullptr && !space_.is_gone()) gpu_.observer()->faulted(place, fault);
  streams_.abandon();
}

// CUDA's buffer is circular too: what is not fetched in time is overwritten.
void Context::print(const std::string& text) {
  output_ += text;
  if (output_.size() > kPrintBuffer) output_.erase(0, kPrintBuffer / 2);
}

}  // namespace verbatim::gpu
