// An MPI program that checks MPI_Allreduce at three sizes, from one packet up to one that needs the
// rendezvous protocol. Each rank prints its count of wrong sums, its rank within its node, and its host name.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int rank_count = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  const int sum_of_ranks = rank_count * (rank_count - 1) / 2;
  int wrong_sums = 0;
  for (const int count : {1, 1000, 250'000}) {
    std::vector<int> values(count);
    for (int index = 0; index < count; ++index) values[index] = index + rank;
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int index = 0; index < count; ++index) {
      if (values[index] != rank_count * index + sum_of_ranks) ++wrong_sums;
    }
  }
  MPI_Comm node = MPI_COMM_NULL;
  int local_rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &local_rank);
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  std::printf("rank %d of %d: %d wrong, local rank %d on %s\n", rank, rank_count, wrong_sums, local_rank,
              host.data());
  MPI_Comm_free(&node);
  MPI_Finalize();
  return wrong_sums == 0 ? 0 : 1;
}
