// The registers that tell a thread who it is, and what time it is.
#include <algorithm>

#include "emu/gpu/context.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu::isa {
namespace {

using u64 = std::uint64_t;
using Value = u64 (*)(const Warp&, unsigned lane, unsigned axis);

const Shape& shape(const Warp& warp) { return warp.block().launch().shape(); }
const Profile& profile(const Warp& warp) { return warp.context().gpu().profile(); }

u64 coordinate(u64 index, const Dimensions& size, unsigned axis) {
  for (unsigned lower = 0; lower < axis; ++lower) index /= size.at(lower);
  return index % size.at(axis);
}

u64 block_coordinate(const Warp& warp, unsigned axis) {
  return coordinate(warp.block().index(), shape(warp).grid, axis);
}

u64 rank_in_cluster(const Warp& warp) {
  u64 rank = 0;
  for (const unsigned axis : {2U, 1U, 0U})
    rank = rank * shape(warp).cluster[axis] + block_coordinate(warp, axis) % shape(warp).cluster[axis];
  return rank;
}

u64 cycles(const Warp& warp) { return static_cast<u64>(warp.now() / profile(warp).cycle); }
u64 global_time(const Warp& warp) { return static_cast<u64>(warp.now() / 1ns); }

// The axis is in `offset`.
template <Value Get>
void read(Warp& warp, const Instruction& instruction, Lanes lanes) {
  Row& out = warp.row(instruction.out[0]);
  const auto axis = static_cast<unsigned>(instruction.offset);
  for_each_lane(lanes, [&](unsigned lane) { out[lane] = Get(warp, lane, axis); });
}

// The same for all lanes.
template <auto Get>
void read_once(Warp& warp, const Instruction& instruction, Lanes lanes) {
  Row& out = warp.row(instruction.out[0]);
  const u64 value = Get(warp, static_cast<unsigned>(instruction.offset));
  for_lanes_at_once(lanes, [&](unsigned lane) { out[lane] = value; });
}

template <auto Get, int Shift>
void read_clock(Warp& warp, const Instruction& instruction, Lanes lanes) {
  Row& out = warp.row(instruction.out[0]);
  for_each_lane(lanes, [&](unsigned lane) { out[lane] = Get(warp) >> Shift; });
  warp.spin().disturb(lanes);
}

struct SpecialRegister {
  std::string_view name;
  Instruction::Execute execute;
  bool is_clock = false;
};

using W = const Warp&;
constexpr std::array kSpecialRegisters{
    SpecialRegister{"%tid", &read<[](W w, unsigned lane, unsigned axis) {
                      return coordinate(w.thread(lane), shape(w).block, axis);
                    }>},
    SpecialRegister{"%ntid", &read_once<[](W w, unsigned axis) { return shape(w).block.at(axis); }>},
    SpecialRegister{"%ctaid", &read_once<block_coordinate>},
    SpecialRegister{"%nctaid", &read_once<[](W w, unsigned axis) { return shape(w).grid.at(axis); }>},
    SpecialRegister{
        "%clusterid",
        &read_once<[](W w, unsigned axis) { return block_coordinate(w, axis) / shape(w).cluster.at(axis); }>},
    SpecialRegister{
        "%nclusterid",
        &read_once<[](W w, unsigned axis) { return shape(w).grid.at(axis) / shape(w).cluster.at(axis); }>},
    SpecialRegister{
        "%cluster_ctaid",
        &read_once<[](W w, unsigned axis) { return block_coordinate(w, axis) % shape(w).cluster.at(axis); }>},
    SpecialRegister{"%cluster_nctaid",
                    &read_once<[](W w, unsigned axis) { return shape(w).cluster.at(axis); }>},
    SpecialRegister{"%cluster_ctarank", &read_once<[](W w, unsigned) { return rank_in_cluster(w); }>},
    SpecialRegister{"%cluster_nctarank", &read_once<[](W w, unsigned) { return volume(shape(w).cluster); }>},
    SpecialRegister{"%laneid", &read<[](W, unsigned lane, unsigned) { return u64{lane}; }>},
    SpecialRegister{"%warpid", &read_once<[](W w, unsigned) { return w.index(); }>},
    SpecialRegister{"%smid", &read_once<[](W w, unsigned) { return w.block().multiprocessor(); }>},
    SpecialRegister{"%nsmid", &read_once<[](W w, unsigned) { return profile(w).multiprocessors; }>},
    SpecialRegister{"%lanemask_eq", &read<[](W, unsigned lane, unsigned) { return u64{1} << lane; }>},
    SpecialRegister{"%lanemask_lt", &read<[](W, unsigned lane, unsigned) { return (u64{1} << lane) - 1; }>},
    SpecialRegister{"%lanemask_le", &read<[](W, unsigned lane, unsigned) { return (u64{2} << lane) - 1; }>},
    SpecialRegister{"%lanemask_gt",
                    &read<[](W, unsigned lane, unsigned) { return kAllLanes & -(u64{2} << lane); }>},
    SpecialRegister{"%lanemask_ge",
                    &read<[](W, unsigned lane, unsigned) { return kAllLanes & -(u64{1} << lane); }>},
    SpecialRegister{"%dynamic_smem_size", &read_once<[](W w, unsigned) { return shape(w).dynamic_shared; }>},
    // Where cooperative_groups.h looks for the grid's barrier.
    SpecialRegister{
        "%envreg1",
        &read_once<[](W w, unsigned) { return w.block().launch().grid_workspace() / (u64{1} << 32); }>},
    SpecialRegister{
        "%envreg2",
        &read_once<[](W w, unsigned) { return w.block().launch().grid_workspace() & UINT32_MAX; }>},
    SpecialRegister{"%clock", &read_clock<cycles, 0>, true},
    SpecialRegister{"%clock64", &read_clock<cycles, 0>, true},
    SpecialRegister{"%clock_hi", &read_clock<cycles, 32>, true},
    SpecialRegister{"%globaltimer", &read_clock<global_time, 0>, true},
    SpecialRegister{"%globaltimer_lo", &read_clock<global_time, 0>, true},
    SpecialRegister{"%globaltimer_hi", &read_clock<global_time, 32>, true},
};

}  // namespace

bool read_special_register(Decoder& decoder, std::string_view name, Slot into) {
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const auto* const special = std::ranges::find(
      kSpecialRegisters, name.substr(0, name.size() - (has_axis ? 2 : 0)), &SpecialRegister::name);
  if (special == kSpecialRegisters.end()) return false;
  Instruction& instruction = decoder.emit(special->execute, {into});
  instruction.offset = has_axis ? static_cast<u64>(name.back() - 'x') : 0;
  instruction.visible = special->is_clock;
  return true;
}

}  // namespace verbatim::gpu::isa
