#include "core/detail/group/transport.hpp"

#include <algorithm>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/nics.hpp"
#include "core/detail/devices/selection.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace gdaki::detail {
namespace {

constexpr auto kSelf = static_cast<std::size_t>(Transport::kSelf);
constexpr auto kPeer = static_cast<std::size_t>(Transport::kPeer);
constexpr auto kRc = static_cast<std::size_t>(Transport::kRc);
constexpr auto kVerbs = static_cast<std::size_t>(Transport::kVerbs);

// One rank's refusals towards another, as plain bytes.
using Verdict = std::array<std::array<char, 256>, kTransports.size()>;

Selection allowed_transports() {
  Selection allowed("GDAKI_TLS");
  for (const std::string& word : allowed.names()) {
    if (std::ranges::none_of(kTransports, [&](Transport transport) { return word == name(transport); }))
      throw Error("GDAKI_TLS names '" + word + "', but the transports are self, peer, rc and verbs");
  }
  return allowed;
}

// Host names say little in containers. That this process sees a GPU shows that it is on this host.
std::string refusal_of_gpu(const Means& means, const gpu::Uuid& peer) {
  const auto other = std::ranges::find(means.gpus, peer, &gpu::Identity::uuid);
  if (other == means.gpus.end())
    return "the GPUs are on different hosts, or CUDA_VISIBLE_DEVICES hides one from the other";
  return gpu::can_access(means.own_gpu.ordinal, other->ordinal) ? "" : "the two GPUs have no peer access";
}

Verdict judge(const Means& means, bool is_self, const gpu::Uuid& peer) {
  auto refusals = means.refusals;
  if (!is_self) refusals[kSelf] = "the ranks differ";
  if (is_self) refusals[kPeer] = "it joins different ranks";
  // A peer that offers no GPU says why in its own verdict.
  if (refusals[kPeer].empty() && peer != gpu::Uuid{}) refusals[kPeer] = refusal_of_gpu(means, peer);
  Verdict verdict{};
  for (std::size_t index = 0; index < verdict.size(); ++index)
    refusals.at(index).copy(verdict.at(index).data(), verdict.at(index).size() - 1);
  return verdict;
}

Choice agree(const Verdict& mine, const Verdict& theirs, std::uint32_t rank, std::uint32_t peer) {
  std::string refused;
  for (const Transport transport : kTransports) {
    const std::string here = mine.at(static_cast<std::size_t>(transport)).data();
    const std::string there = theirs.at(static_cast<std::size_t>(transport)).data();
    if (here.empty() && there.empty()) return {transport, refused};
    refused.append("\n  ").append(name(transport)).append(": ");
    refused += here.empty() ? "at rank " + std::to_string(peer) + ", " + there : here;
  }
  throw Error("no transport leads from rank " + std::to_string(rank) + " to rank " + std::to_string(peer) +
              ":" + refused);
}

}  // namespace

Transport transport_on(const Device& device) {
  const Selection allowed = allowed_transports();
  const auto allows = [&](Transport transport) { return allowed.refusal_of(name(transport)).empty(); };
  const bool has_devx = context_of(device)->devx_refusal.empty();
  return has_devx && (allows(Transport::kRc) || !allows(Transport::kVerbs)) ? Transport::kRc
                                                                            : Transport::kVerbs;
}

Means::Means(Location location) {
  const Selection allowed = allowed_transports();
  for (std::size_t index = 0; index < refusals.size(); ++index)
    refusals.at(index) = allowed.refusal_of(name(kTransports.at(index)));
  if (refusals[kPeer].empty() && location == Location::kHost)
    refusals[kPeer] = "it is for kernels, and host threads drive this group";
  const auto attempt = [&](std::size_t transport, const auto& find) {
    try {
      if (refusals.at(transport).empty()) find();
    } catch (const Error& error) {
      refusals.at(transport) = error.what();
    }
  };
  attempt(kPeer, [&] { gpus = gpu::all(), own_gpu = gpu::current(); });
  std::vector<Nic> found;
  const auto find_nics = [&] {
    if (found.empty()) found = usable_nics();
  };
  attempt(kRc, [&] {
    find_nics();
    if (!found.front().devx_refusal.empty())
      throw Error(found.front().name + ": " + found.front().devx_refusal);
  });
  attempt(kVerbs, find_nics);
  for (const Nic& nic : found) nics.push_back(nic.name);
}

std::vector<Choice> choose_transports(const Bootstrap& world, const Means& means) {
  const auto gpus = world.all_gather(means.own_gpu.uuid);
  std::vector<Verdict> mine;
  mine.reserve(world.size());
  for (std::uint32_t peer = 0; peer < world.size(); ++peer)
    mine.push_back(judge(means, peer == world.rank(), gpus[peer]));
  const std::vector<Verdict> theirs = world.all_to_all(mine);
  std::vector<Choice> choices;
  choices.reserve(world.size());
  for (std::uint32_t peer = 0; peer < world.size(); ++peer)
    choices.push_back(agree(mine[peer], theirs[peer], world.rank(), peer));
  return choices;
}

}  // namespace gdaki::detail
