// Sums that MPI works out, from one that fits a packet to one that goes by rendezvous.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int wrong = 0;
  for (const int count : {1, 1000, 250'000}) {
    std::vector<int> values(count);
    for (int at = 0; at < count; ++at) values[at] = at + rank;
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int at = 0; at < count; ++at) wrong += values[at] != ranks * at + ranks * (ranks - 1) / 2 ? 1 : 0;
  }
  MPI_Comm node = MPI_COMM_NULL;
  int local_rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &local_rank);
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  std::printf("rank %d of %d: %d wrong, as number %d on %s\n", rank, ranks, wrong, local_rank, host.data());
  MPI_Comm_free(&node);
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
