// One rank of the built-in workloads. It uses gdaki alone, so it cannot tell hardware from the emulator.
//
//   verbatim-rank gpu|cpu HOST_RANK JOB_DESCRIPTOR
//
// It connects its flows, waits for the end of its standard input, and runs its plan.
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <map>
#include <string>

#include "core/gdaki.hpp"
#include "rank/runner.hpp"
#include "workloads/job.hpp"

namespace verbatim::rank {
namespace {

using workloads::Channel;
using workloads::Flow;

// What one end of a flow tells the other.
struct Offer {
  std::uint32_t flow;
  bool sends;
  gdaki::Endpoint endpoint;
  gdaki::RemoteAddress data;
  gdaki::RemoteAddress signal;
};

// The memory of a flow is its signal word, then its data.
constexpr std::uint64_t kDataOffset = 128;

struct End {
  End(const gdaki::Device& device, gdaki::Location location, const Flow& flow)
      : queue(device, location, {.depth = flow.queue_depth()}),
        memory(device, location, kDataOffset + (flow.bytes + 7) / 8 * 8) {}
  gdaki::Queue queue;
  gdaki::Buffer memory;
};

std::unique_ptr<Runner> make_runner(gdaki::Location location) {
#ifdef GDAKI_WITH_CUDA
  if (location == gdaki::Location::kGpu) return gpu_runner();
#else
  static_cast<void>(location);  // gdaki has already refused GPU memory
#endif
  return cpu_runner();
}

void run(gdaki::Location location, std::uint32_t rank, const workloads::Job& job) {
  gdaki::Bootstrap world;
  const gdaki::Device device;
  std::map<std::uint32_t, End> ends;
  std::vector<Offer> offers;
  for (std::uint32_t index = 0; index < job.flows().size(); ++index) {
    const Flow& flow = job.flows()[index];
    if (flow.source != rank && flow.destination != rank) continue;
    const End& end = ends.try_emplace(index, device, location, flow).first->second;
    offers.push_back({index, flow.source == rank, end.queue.endpoint(), end.memory.remote() + kDataOffset,
                      end.memory.remote()});
    if (flow.source == rank) job.outcomes()[index].qp = end.queue.endpoint().qp;
  }

  std::vector<Channel> channels;
  for (const Offer& peer : world.all_gather(offers)) {
    const Flow& flow = job.flows()[peer.flow];
    if ((peer.sends ? flow.destination : flow.source) != rank) continue;
    End& end = ends.at(peer.flow);
    end.queue.connect(peer.endpoint, {flow.dscp(), job.transport().ack_timeout, job.transport().retry_count});
    channels.push_back({peer.flow, !peer.sends, flow.bytes, flow.start_ns, end.queue.handle(),
                        end.memory.local() + kDataOffset, end.memory.data<std::uint64_t>(), peer.data,
                        peer.signal});
  }
  const std::unique_ptr<Runner> runner = make_runner(location);
  runner->prepare(workloads::plan(std::move(channels)), job.outcomes());
  world.barrier();

  for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) {
  }
  runner->run();
  // A QP that went away now would leave its peer's retransmissions unanswered.
  world.barrier();
}

}  // namespace
}  // namespace verbatim::rank

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("This program is started by `verbatim run`.\n", stderr);
    return 2;
  }
  try {
    verbatim::rank::run(std::string(argv[1]) == "gpu" ? gdaki::Location::kGpu : gdaki::Location::kHost,
                        static_cast<std::uint32_t>(std::stoul(argv[2])),
                        verbatim::workloads::Job(std::stoi(argv[3])));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %s: %s\n", argv[2], error.what());
    return 1;
  }
}
