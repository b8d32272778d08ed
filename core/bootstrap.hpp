// The out-of-band network over which ranks exchange endpoints and addresses before RDMA works. It is a star
// of sockets with rank 0 in the middle.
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
struct LaunchInfo;
}

// Collective operations among all ranks of a job. All ranks must make the same calls in the same order, from
// one thread at a time. Values must be trivially copyable. Copies of a Bootstrap share its connections.
class Bootstrap {
 public:
  // Takes the rank, the size and rank 0's address from the environment variables of torchrun, mpirun or srun.
  Bootstrap();
  // Rank 0 listens at `address` and `port`, and the other ranks try to connect for a minute. An address that
  // begins with a slash is the path of a Unix socket.
  Bootstrap(std::uint32_t rank, std::uint32_t size, const std::string& address, std::uint16_t port);

  // This rank's number, from 0 to size() - 1.
  std::uint32_t rank() const { return rank_; }
  // The number of ranks.
  std::uint32_t size() const { return size_; }
  // This rank's number among the ranks of its host, for cudaSetDevice. It is 0 if the launcher gave none.
  std::uint32_t local_rank() const { return local_rank_; }

  // Returns every rank's value, in rank order.
  template <class T>
  std::vector<T> all_gather(const T& value) const {
    return all_gather(std::vector<T>{value});
  }
  // Returns every rank's values, concatenated in rank order. Ranks may pass different numbers of values.
  template <class T>
  std::vector<T> all_gather(const std::vector<T>& values) const {
    return exchange(values, Collective::kAllGather);
  }
  // Splits `values` into size() equal parts, and sends part n to rank n. Returns the parts that all ranks
  // sent to this rank, in rank order.
  template <class T>
  std::vector<T> all_to_all(const std::vector<T>& values) const {
    if (values.size() % size_ != 0)
      throw Error("bootstrap: all_to_all needs the same number of values for each rank");
    return exchange(values, Collective::kAllToAll);
  }
  // Returns once all ranks have called it.
  void barrier() const { exchange_bytes({}, Collective::kAllGather); }

 private:
  enum class Collective : std::uint8_t { kAllGather, kAllToAll };
  struct Sockets;

  explicit Bootstrap(const detail::LaunchInfo& launch);

  template <class T>
  std::vector<T> exchange(const std::vector<T>& values, Collective collective) const {
    static_assert(std::is_trivially_copyable_v<T>);
    const std::string received =
        exchange_bytes({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}, collective);
    std::vector<T> result(received.size() / sizeof(T));
    received.copy(reinterpret_cast<char*>(result.data()), result.size() * sizeof(T));
    return result;
  }
  std::string exchange_bytes(const std::string& contribution, Collective collective) const;

  std::uint32_t rank_;
  std::uint32_t size_;
  std::uint32_t local_rank_ = 0;
  std::shared_ptr<Sockets> sockets_;
};

}  // namespace gdaki
