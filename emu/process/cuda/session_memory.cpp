// The calls that allocate, register and share memory.
#include <algorithm>

#include "emu/process/cuda/session.hpp"
#include "emu/process/process.hpp"

namespace verbatim::process::cuda {

using memory::Address;
using memory::Region;
using protocol::Call;

Answer Session::serve_memory(const protocol::Request& request, std::uint32_t ordinal) {
  const Arguments& in = request.arguments;
  switch (request.call) {
    case Call::kAllocate: {
      const std::optional<Address> address =
          in[0] == 0 ? 0 : device(ordinal).context().heap().allocate(in[0]);
      return address ? result(*address) : Answer{{protocol::kOutOfMemory}};
    }
    case Call::kFree: return free(in[0]);
    case Call::kRegisterHost: return register_host(in[0], in[1], in[2] != 0, ordinal);
    case Call::kUnregisterHost:
      require(registrations_.contains(in[0]), protocol::kNotRegistered);
      process_.space().unmap(in[0]);
      registrations_.erase(in[0]);
      return {};
    case Call::kClassify: return classify(in[0]);
    case Call::kShare: return share(in[0]);
    case Call::kOpenShared: return open_shared(in[0], ordinal);
    case Call::kCloseShared:
      require(ordinal_at(in[0]) < devices_.size() && device(ordinal_at(in[0])).context().heap().close(in[0]));
      return {};
    case Call::kSetPeerAccess: return set_peer_access(ordinal, in[0], in[1] != 0);
    default: return {{protocol::kNotSupported}};
  }
}

std::uint32_t Session::ordinal_at(Address address) const {
  const std::uint64_t share = std::max<std::uint64_t>(range_ / devices_.size(), 1);
  return static_cast<std::uint32_t>(std::min<std::uint64_t>((address - base_) / share, devices_.size()));
}

// As in CUDA, it waits for the whole device first.
Answer Session::free(Address address) {
  if (address == 0) return {};
  const std::uint32_t ordinal = ordinal_at(address);
  require(ordinal < devices_.size());
  return {.markers = device(ordinal).streams().pending(), .finish = [this, ordinal, address] {
            Device& owner = device(ordinal);
            return owner.context().heap().free(address) ? owner.sticky_status()
                                                        : protocol::Reply{protocol::kInvalidValue};
          }};
}

Answer Session::register_host(Address address, std::uint64_t size, bool io, std::uint32_t ordinal) {
  Region region{address, size, Region::Kind::kRemote};
  std::unique_ptr<machine::DoorbellWindow> window;
  require(size > 0);
  if (const std::optional<Process::Uar> uar = io ? process_.uar_at(address) : std::nullopt) {
    require(process_.cluster().host().gpu_doorbell, protocol::kNotPermitted);
    constexpr std::uint64_t kPage = machine::DoorbellWindow::kPageSize;
    // A sender registers eight bytes, and then copies a whole WQE there.
    constexpr std::uint64_t kStride = machine::DoorbellWindow::kRegisterStride;
    region.size = std::min((size + kStride - 1) / kStride * kStride, kPage - address % kPage);
    window = std::make_unique<machine::DoorbellWindow>(*uar->nic, uar->number, address % kPage);
    region.kind = Region::Kind::kMmio;
    region.device = window.get();
  } else {
    require(!io && address - base_ >= range_ && process_.space().reachable(address, size));
  }
  require(process_.space().map(region), protocol::kAlreadyRegistered);
  registrations_[address] = {ordinal, std::move(window)};
  return {};
}

Answer Session::classify(Address address) const {
  const Region* region = process_.space().find(address, 1);
  if (region == nullptr) return result(static_cast<std::uint64_t>(protocol::MemoryType::kUnregistered));
  if (!region->on_gpu)
    return result(static_cast<std::uint64_t>(protocol::MemoryType::kHost),
                  registrations_.at(region->base).ordinal);
  const auto owner = std::ranges::find(visible_, region->gpu);
  return result(
      static_cast<std::uint64_t>(protocol::MemoryType::kDevice),
      owner != visible_.end() ? static_cast<std::uint64_t>(owner - visible_.begin()) : ordinal_at(address));
}

Answer Session::share(Address address) {
  require(ordinal_at(address) < devices_.size());
  const std::shared_ptr<gpu::Pages> pages = device(ordinal_at(address)).context().heap().share(address);
  require(pages != nullptr);
  std::vector<SharedPages>& shared = process_.shared_pages();
  const auto known =
      std::ranges::find(shared, pages, [](const SharedPages& entry) { return entry.pages.lock(); });
  if (known != shared.end()) return result(static_cast<std::uint64_t>(known - shared.begin()) + 1);
  shared.push_back({pages, process_.identity().pid});
  return result(shared.size());
}

Answer Session::open_shared(std::uint64_t handle, std::uint32_t ordinal) {
  const std::vector<SharedPages>& shared = process_.shared_pages();
  require(handle - 1 < shared.size());
  const std::shared_ptr<gpu::Pages> pages = shared[handle - 1].pages.lock();
  const machine::HostSpec& host = process_.cluster().host();
  require(pages != nullptr && pages->gpu / host.gpus == process_.host(), protocol::kInvalidHandle);
  require(shared[handle - 1].exporter != process_.identity().pid, protocol::kInvalidContext);
  require(pages->gpu == visible_[ordinal] || host.peer_access, protocol::kPeerAccessUnsupported);
  gpu::Context& context = device(ordinal).context();
  const std::optional<Address> address = context.heap().open(pages);
  require(address.has_value(), protocol::kOutOfMemory);
  context.peers().insert(pages->gpu);
  return result(*address);
}

Answer Session::set_peer_access(std::uint32_t ordinal, std::uint64_t peer, bool enable) {
  const std::uint32_t other = hardware(peer).id();
  require(peer != ordinal, protocol::kInvalidDevice);
  require(process_.cluster().host().peer_access, protocol::kPeerAccessUnsupported);
  std::set<std::uint32_t>& peers = device(ordinal).context().peers();
  if (enable) {
    require(peers.insert(other).second, protocol::kPeerAccessAlreadyEnabled);
  } else {
    require(peers.erase(other) > 0, protocol::kPeerAccessNotEnabled);
  }
  return {};
}

}  // namespace verbatim::process::cuda
