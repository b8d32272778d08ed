#include "emu/memory/remote_memory.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <cerrno>

namespace verbatim::memory {
namespace {

// A buffer lets the packets of one message share a system call. The sizes and counts below trade the
// simulator's memory against system calls. The limit on buffers applies to reads and to writes separately.
// Further messages make a system call for each packet.
constexpr std::size_t kMaxBuffers = 16;
constexpr std::size_t kBufferBytes = 128 << 10;
// A longer access gains nothing from a buffer.
constexpr std::size_t kMaxBufferedAccessBytes = 16 << 10;
// Each refill of a read buffer fetches this many times as much as the one before, up to kBufferBytes.
constexpr std::size_t kReadAheadGrowth = 4;
constexpr std::size_t kMinReadAheadBytes = kMaxBufferedAccessBytes;
// A message that is not read during this many calls of synchronize() is assumed to have been abandoned.
constexpr unsigned kMaxSyncsSinceRead = 8;

// Returns how many bytes were copied. One call copies at most 2 GiB, so a short count is not yet a failure.
template <auto SystemCall>
std::size_t transfer(pid_t pid, Address address, const std::byte* data, std::size_t size) {
  std::size_t done = 0;
  while (done < size && pid != 0) {
    const iovec local{const_cast<std::byte*>(data) + done, size - done};
    const iovec remote{std::bit_cast<void*>(address + done), size - done};
    const ssize_t copied = SystemCall(pid, &local, 1, &remote, 1, /*flags=*/0);
    if (copied <= 0) break;
    done += static_cast<std::size_t>(copied);
  }
  return done;
}

bool read_directly(pid_t pid, Address address, std::span<std::byte> data) {
  return transfer<process_vm_readv>(pid, address, data.data(), data.size()) == data.size();
}

bool write_directly(pid_t pid, Address address, std::span<const std::byte> data) {
  return transfer<process_vm_writev>(pid, address, data.data(), data.size()) == data.size();
}

}  // namespace

bool RemoteMemory::has_process_exited() const {
  // Reading address 0 always fails, and errno tells a bad address from a missing process.
  std::byte probe{};
  return pid_ != 0 && !read_directly(pid_, /*address=*/0, {&probe, 1}) && errno == ESRCH;
}

// Returns the buffer that ends at `address`. Failing that, returns an unused one that starts at `address` if
// `may_allocate`, or else null.
RemoteMemory::Buffer* RemoteMemory::find_or_claim_buffer(std::vector<Buffer>& buffers, Address address,
                                                         bool may_allocate) {
  const auto continued = std::ranges::find_if(
      buffers, [&](const Buffer& buffer) { return buffer.size > 0 && buffer.end() == address; });
  if (continued != buffers.end()) return &*continued;
  if (!may_allocate) return nullptr;
  auto unused = std::ranges::find(buffers, 0, &Buffer::size);
  if (unused == buffers.end()) {
    if (buffers.size() == kMaxBuffers) return nullptr;
    unused = buffers.insert(buffers.end(), Buffer{.bytes = std::vector<std::byte>(kBufferBytes)});
  }
  unused->start = address;
  return &*unused;
}

bool RemoteMemory::flush(Buffer& buffer) {
  const bool succeeded = write_directly(pid_, buffer.start, {buffer.bytes.data(), buffer.size});
  buffer.start = buffer.end();
  buffer.size = 0;
  return succeeded;
}

void RemoteMemory::flush_overlapping(Address address, std::size_t length) {
  for (Buffer& buffer : write_buffers_) {
    if (!buffer.overlaps(address, length)) continue;
    if (!flush(buffer)) failed_write_ends_.insert(buffer.end());
  }
}

void RemoteMemory::synchronize(bool keep_read_ahead) {
  flush_overlapping(0, SIZE_MAX);
  for (Buffer& buffer : read_buffers_) {
    if (keep_read_ahead) ++buffer.syncs_since_read;
    if (!keep_read_ahead || buffer.syncs_since_read > kMaxSyncsSinceRead) buffer.size = 0;
  }
}

bool RemoteMemory::read(Address address, std::span<std::byte> data, std::uint64_t remaining_bytes) {
  const Address message_end = address + data.size() + remaining_bytes;
  const auto has_requested_bytes = [&](const Buffer& buffer) {
    return buffer.next_read == address && buffer.message_end == message_end && buffer.overlaps(address, 1) &&
           data.size() <= buffer.end() - address;
  };
  Buffer* buffer = nullptr;
  if (const auto found = std::ranges::find_if(read_buffers_, has_requested_bytes);
      found != read_buffers_.end()) {
    buffer = &*found;
  } else {
    // A message from the same memory may have been abandoned before the process last ran. Its buffer is
    // stale, and this message would otherwise use it on reaching the same address.
    for (Buffer& other : read_buffers_) {
      if (other.message_end == message_end && other.syncs_since_read > 0) other.size = 0;
    }
    if (remaining_bytes > 0 && data.size() <= kMaxBufferedAccessBytes)
      buffer = find_or_claim_buffer(read_buffers_, address, /*may_allocate=*/true);
    if (buffer == nullptr) {
      flush_overlapping(address, data.size());
      return read_directly(pid_, address, data);
    }
    const std::size_t read_ahead =
        std::clamp(kReadAheadGrowth * buffer->size, kMinReadAheadBytes, kBufferBytes);
    const std::size_t size = std::min(data.size() + remaining_bytes, read_ahead);
    flush_overlapping(address, size);
    buffer->start = address;
    buffer->next_read = address;
    buffer->message_end = message_end;
    buffer->size = transfer<process_vm_readv>(pid_, address, buffer->bytes.data(), size);
    if (!has_requested_bytes(*buffer)) return false;
  }
  std::copy_n(&buffer->bytes[address - buffer->start], data.size(), data.data());
  buffer->next_read += data.size();
  buffer->syncs_since_read = 0;
  if (remaining_bytes == 0) buffer->size = 0;
  return true;
}

bool RemoteMemory::write(Address address, std::span<const std::byte> data, std::uint64_t remaining_bytes) {
  for (Buffer& buffer : read_buffers_) {
    if (buffer.overlaps(address, data.size())) buffer.size = 0;
  }
  flush_overlapping(address, data.size());
  // An earlier packet of this message was buffered, and writing it has failed since. This call reports that.
  if (!failed_write_ends_.empty() && failed_write_ends_.erase(address) > 0) return false;
  if (data.size() > kMaxBufferedAccessBytes) return write_directly(pid_, address, data);
  const bool is_last_packet = remaining_bytes == 0;
  Buffer* const buffer = find_or_claim_buffer(write_buffers_, address, /*may_allocate=*/!is_last_packet);
  if (buffer == nullptr) return write_directly(pid_, address, data);
  // The last packet is written after all the others, by its own call, because programs poll its last byte.
  if (is_last_packet) return flush(*buffer) && write_directly(pid_, address, data);
  if (buffer->size + data.size() > kBufferBytes && !flush(*buffer)) return false;
  // g++ 12 compiles std::ranges::copy to a loop over bytes, so std::copy_n is faster.
  std::copy_n(data.data(), data.size(), buffer->bytes.data() + buffer->size);
  buffer->size += data.size();
  return true;
}

}  // namespace verbatim::memory
