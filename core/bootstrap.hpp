#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "core/error.hpp"

namespace gdaki {

namespace detail {
struct Launch;
}

// The out-of-band network over which ranks exchange endpoints and addresses. All ranks make the same calls,
// one at a time. Copies share the connections.
class Bootstrap {
 public:
  // From what torchrun, mpirun or srun puts in the environment.
  Bootstrap();
  // Rank 0 listens at `address`, and the others try it for a minute. An address that begins with a slash
  // names a Unix socket.
  Bootstrap(std::uint32_t rank, std::uint32_t size, const std::string& address, std::uint16_t port);

  std::uint32_t rank() const { return rank_; }
  std::uint32_t size() const { return size_; }
  // Among the ranks of this host, for cudaSetDevice. 0 unless the launcher has told it.
  std::uint32_t local_rank() const { return local_rank_; }

  // Every rank's value, in order of rank.
  template <class T>
  std::vector<T> all_gather(const T& value) const {
    return all_gather(std::vector<T>{value});
  }
  // Every rank's values, joined in order of rank. Their numbers may differ.
  template <class T>
  std::vector<T> all_gather(const std::vector<T>& values) const {
    return exchange(values, false);
  }
  // `values` has an equal share for each rank. The result has the share that each rank had for this one.
  template <class T>
  std::vector<T> all_to_all(const std::vector<T>& values) const {
    if (values.size() % size_ != 0) throw Error("bootstrap: all_to_all needs as many values for each rank");
    return exchange(values, true);
  }
  void barrier() const { exchange_bytes({}, false); }

 private:
  struct Sockets;
  explicit Bootstrap(const detail::Launch& launch);

  template <class T>
  std::vector<T> exchange(const std::vector<T>& values, bool in_shares) const {
    static_assert(std::is_trivially_copyable_v<T>);
    const std::string bytes =
        exchange_bytes({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}, in_shares);
    std::vector<T> all(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(all.data()), all.size() * sizeof(T));
    return all;
  }
  std::string exchange_bytes(std::string mine, bool in_shares) const;

  std::uint32_t rank_;
  std::uint32_t size_;
  std::uint32_t local_rank_ = 0;
  std::shared_ptr<Sockets> sockets_;
};

}  // namespace gdaki
