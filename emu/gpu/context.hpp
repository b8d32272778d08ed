// One process's use of a GPU: its memory, its loaded code and its streams.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "emu/gpu/gpu.hpp"
#include "emu/gpu/heap.hpp"
#include "emu/gpu/loader.hpp"
#include "emu/gpu/streams.hpp"

namespace verbatim::gpu {

class Context {
 public:
  // GPU memory gets addresses from `base` on. `progress` is called whenever a stream has completed something.
  Context(Gpu& gpu, memory::AddressSpace& space, Address base, std::uint64_t range,
          std::function<void()> progress)
      : gpu_(gpu),
        space_(space),
        heap_(space, base, range, gpu.id(), gpu.profile().memory),
        streams_(gpu, std::move(progress)) {}

  Gpu& gpu() const { return gpu_; }
  memory::AddressSpace& space() const { return space_; }
  Heap& heap() { return heap_; }
  Streams& streams() { return streams_; }
  const Streams& streams() const { return streams_; }
  // The other GPUs whose memory its kernels may use.
  std::set<std::uint32_t>& peers() { return peers_; }
  Loader& load(ptx::Library library) {
    return loaders_.emplace_back(std::move(library), space_, heap_, gpu_.profile());
  }

  bool can_launch(const Program& program, const Shape& shape) const;
  Marker launch(Streams::Id stream, const Program& program, const Shape& shape,
                std::vector<std::byte> parameters, const Placement& placement = {});
  // Both ranges must be reachable. Host memory that is not registered is read at once, as CUDA stages it.
  Marker copy(Streams::Id stream, Address to, Address from, std::uint64_t size);
  Marker fill(Streams::Id stream, Address to, std::byte value, std::uint64_t size);

  // The first fault ends all work, and stays.
  const std::optional<Fault>& fault() const { return fault_; }
  void fail(const ThreadPlace& place, const Fault& fault);

  void print(const std::string& text);
  std::string& output() { return output_; }

 private:
  bool on_gpu(Address address, std::uint64_t size) const;
  Time transfer_time(Address to, Address from, std::uint64_t size) const;
  void lose(Address address);

  Gpu& gpu_;
  memory::AddressSpace& space_;
  Heap heap_;
  std::list<Loader> loaders_;
  std::set<std::uint32_t> peers_;
  std::optional<Fault> fault_;
  std::string output_;
  Streams streams_;  // last, so that kernels end before their memory and code
};

}  // namespace verbatim::gpu
