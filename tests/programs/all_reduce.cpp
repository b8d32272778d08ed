// Sums that MPI works out, from one that fits a packet to one that goes by rendezvous.
#include <mpi.h>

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
  std::printf("rank %d of %d: %d wrong\n", rank, ranks, wrong);
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
