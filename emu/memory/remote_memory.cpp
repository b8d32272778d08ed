#include "emu/memory/remote_memory.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <cerrno>

namespace verbatim::memory {
namespace {

constexpr std::size_t kMostStreams = 16;  // of each kind; further messages go packet by packet
constexpr std::size_t kFirstRead = 16 << 10;
constexpr std::size_t kLongestStream = 128 << 10;
constexpr unsigned kOldestRead = 8;  // after which its message is taken to have been given up

// Returns how many bytes it has moved. One call moves at most 2 GiB, so a short one is not yet a failure.
template <auto Call>
std::size_t transfer(pid_t pid, Address address, const std::byte* data, std::size_t size) {
  std::size_t done = 0;
  while (done < size && pid != 0) {
    const iovec local{const_cast<std::byte*>(data) + done, size - done};
    const iovec remote{std::bit_cast<void*>(address + done), size - done};
    const ssize_t moved = Call(pid, &local, 1, &remote, 1, 0);
    if (moved <= 0) break;
    done += static_cast<std::size_t>(moved);
  }
  return done;
}

}  // namespace

bool RemoteMemory::is_gone() const {
  std::byte byte{};
  return pid_ != 0 && transfer<process_vm_readv>(pid_, 0, &byte, 1) == 0 && errno == ESRCH;
}

// The one that ends at `address`, or else an idle one.
RemoteMemory::Stream* RemoteMemory::stream_for(std::vector<Stream>& streams, Address address,
                                               bool may_begin) {
  auto found = std::ranges::find_if(
      streams, [&](const Stream& each) { return each.size > 0 && each.end() == address; });
  if (found != streams.end()) return &*found;
  if (!may_begin) return nullptr;
  found = std::ranges::find(streams, 0, &Stream::size);
  if (found == streams.end() && streams.size() == kMostStreams) return nullptr;
  Stream& stream = found != streams.end()
                       ? *found
                       : streams.emplace_back(Stream{.room = std::vector<std::byte>(kLongestStream)});
  stream.start = address;
  return &stream;
}

bool RemoteMemory::flush(Stream& stream) {
  const bool whole =
      transfer<process_vm_writev>(pid_, stream.start, stream.room.data(), stream.size) == stream.size;
  stream.start = stream.end();
  stream.size = 0;
  return whole;
}

void RemoteMemory::flush_overlapping(Address address, std::size_t length) {
  for (Stream& stream : writes_) {
    if (stream.overlaps(address, length) && !flush(stream)) failed_before_.insert(stream.start);
  }
}

void RemoteMemory::settle(bool keep_reading) {
  flush_overlapping(0, SIZE_MAX);
  for (Stream& stream : reads_) {
    if (!keep_reading || ++stream.age > kOldestRead) stream.size = 0;
  }
}

bool RemoteMemory::read(Address address, std::span<std::byte> data, std::uint64_t following) {
  const Address last = address + data.size() + following;
  const auto holds = [&](const Stream& each) {
    return each.next == address && each.last == last && each.overlaps(address, 1) &&
           data.size() <= each.end() - address;
  };
  auto* stream = std::to_address(std::ranges::find_if(reads_, holds));
  if (stream == std::to_address(reads_.end())) {
    // This message might otherwise catch up with one that was given up before the process last ran.
    for (Stream& each : reads_) {
      if (each.last == last && each.age > 0) each.size = 0;
    }
    stream = following > 0 && data.size() <= kFirstRead ? stream_for(reads_, address, true) : nullptr;
    const std::size_t size =
        stream == nullptr
            ? data.size()
            : std::min(data.size() + following, std::clamp(4 * stream->size, kFirstRead, kLongestStream));
    flush_overlapping(address, size);
    if (stream == nullptr) return transfer<process_vm_readv>(pid_, address, data.data(), size) == size;
    stream->start = stream->next = address;
    stream->last = last;
    stream->size = transfer<process_vm_readv>(pid_, address, stream->room.data(), size);
    if (!holds(*stream)) return false;
  }
  std::copy_n(&stream->room[address - stream->start], data.size(), data.data());
  stream->next += data.size();
  stream->age = 0;
  if (following == 0) stream->size = 0;
  return true;
}

bool RemoteMemory::write(Address address, std::span<const std::byte> data, std::uint64_t following) {
  for (Stream& stream : reads_) {
    if (stream.overlaps(address, data.size())) stream.size = 0;
  }
  flush_overlapping(address, data.size());
  if (!failed_before_.empty() && failed_before_.erase(address) > 0) return false;
  Stream* const stream = data.size() <= kFirstRead ? stream_for(writes_, address, following > 0) : nullptr;
  if (stream == nullptr)
    return transfer<process_vm_writev>(pid_, address, data.data(), data.size()) == data.size();
  // The end of a message goes by itself and last, since programs poll its last byte.
  if ((following == 0 || stream->size + data.size() > kLongestStream) && !flush(*stream)) return false;
  if (following == 0)
    return transfer<process_vm_writev>(pid_, address, data.data(), data.size()) == data.size();
  // Not ranges::copy, which g++ 12 makes a loop over bytes.
  std::copy_n(data.data(), data.size(), stream->room.data() + stream->size);
  stream->size += data.size();
  return true;
}

}  // namespace verbatim::memory
