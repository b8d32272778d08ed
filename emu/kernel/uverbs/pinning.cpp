#include "emu/kernel/uverbs/pinning.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel::uverbs {
namespace {

// The virtual GPU exports a dma-buf as a regular file that holds one protocol::DmaBuf.
protocol::DmaBuf read_dma_buf(pid_t pid, std::uint64_t descriptor) {
  const std::string path = fmt::format("/proc/{}/fd/{}", pid, static_cast<std::int32_t>(descriptor));
  struct stat status {};
  require(stat(path.c_str(), &status) == 0, EBADF, "the descriptor is not open");
  require(S_ISREG(status.st_mode), EINVAL, "the descriptor is not a dma-buf");
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  protocol::DmaBuf dma_buf{};
  const bool is_complete = pread(file.get(), &dma_buf, sizeof dma_buf, 0) == sizeof dma_buf;
  require(is_complete && dma_buf.mark == protocol::DmaBuf::kMark, EINVAL,
          "the descriptor is not a dma-buf of a virtual GPU");
  return dma_buf;
}

}  // namespace

void require_pinnable(Context& context, memory::Address address, std::uint64_t size, bool needs_write) {
  require(context.space().pinnable(address, size, needs_write), EFAULT, "the memory is not mapped");
  const memory::Region* const region = context.space().find(address, 1);
  const bool is_gpu_memory = region != nullptr && region->on_gpu;
  require(!is_gpu_memory || context.cluster().host().gpu_memory, EFAULT,
          "this host cannot register GPU memory");
}

memory::Address pin_dma_buf(Context& context, std::uint64_t descriptor, std::uint64_t offset,
                            std::uint64_t size) {
  const protocol::DmaBuf dma_buf = read_dma_buf(context.space().pid(), descriptor);
  require(size > 0 && offset <= dma_buf.size && size <= dma_buf.size - offset, EINVAL,
          "the range is empty or reaches past the end of the dma-buf");
  const memory::Address address = dma_buf.address + offset;
  const memory::Region* const region = context.space().find(address, size);
  require(region != nullptr && region->on_gpu, EFAULT, "the dma-buf does not hold GPU memory");
  require(context.cluster().host().dma_buf, EFAULT, "this host cannot register a dma-buf");
  return address;
}

}  // namespace verbatim::kernel::uverbs
