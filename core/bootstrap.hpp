#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace gdaki {

// The out-of-band network over which ranks exchange endpoints and addresses. All ranks make the same calls.
class Bootstrap {
 public:
  // From RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
  Bootstrap();
  // Rank 0 listens at `address`, and the others try it for a minute. An address that begins with a slash
  // names a Unix socket.
  Bootstrap(std::uint32_t rank, std::uint32_t size, const std::string& address, std::uint16_t port);
  Bootstrap(Bootstrap&&) noexcept;
  Bootstrap& operator=(Bootstrap&&) noexcept;
  ~Bootstrap();

  std::uint32_t rank() const { return rank_; }
  std::uint32_t size() const { return size_; }

  // Every rank's value, in order of rank.
  template <class T>
  std::vector<T> all_gather(const T& value) {
    return all_gather(std::vector<T>{value});
  }
  // Every rank's values, joined in order of rank. Their numbers may differ.
  template <class T>
  std::vector<T> all_gather(const std::vector<T>& values) {
    static_assert(std::is_trivially_copyable_v<T>);
    const std::string bytes =
        exchange({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
    std::vector<T> all(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(all.data()), all.size() * sizeof(T));
    return all;
  }
  void barrier() { exchange({}); }

 private:
  struct Sockets;
  std::string exchange(std::string mine);

  std::uint32_t rank_;
  std::uint32_t size_;
  std::unique_ptr<Sockets> sockets_;
};

}  // namespace gdaki
