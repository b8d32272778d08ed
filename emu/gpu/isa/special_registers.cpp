#include "emu/gpu/isa/special_registers.hpp"

#include <algorithm>

#include "emu/gpu/context.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu::isa {
namespace {

const LaunchShape& launch_shape(const Warp& warp) { return warp.block().launch().shape(); }
const Profile& gpu_profile(const Warp& warp) { return warp.context().gpu().profile(); }

// Splits a linear index into coordinates, with x varying fastest. An axis is 0 for x, 1 for y or 2 for z.
u64 coordinate(u64 linear_index, const Dimensions& size, unsigned axis) {
  for (unsigned lower_axis = 0; lower_axis < axis; ++lower_axis) linear_index /= size.at(lower_axis);
  return linear_index % size.at(axis);
}

// Registers with .x, .y and .z, which are the same in all the lanes of a warp.
u64 block_size(const Warp& warp, unsigned axis) { return launch_shape(warp).block.at(axis); }
u64 grid_size(const Warp& warp, unsigned axis) { return launch_shape(warp).grid.at(axis); }
u64 cluster_size(const Warp& warp, unsigned axis) { return launch_shape(warp).cluster.at(axis); }
u64 block_in_grid(const Warp& warp, unsigned axis) {
  return coordinate(warp.block().index(), launch_shape(warp).grid, axis);
}
u64 block_in_cluster(const Warp& warp, unsigned axis) {
  return block_in_grid(warp, axis) % cluster_size(warp, axis);
}
u64 cluster_in_grid(const Warp& warp, unsigned axis) {
  return block_in_grid(warp, axis) / cluster_size(warp, axis);
}
u64 clusters_per_grid(const Warp& warp, unsigned axis) {
  return grid_size(warp, axis) / cluster_size(warp, axis);
}

// Scalar registers that are the same in all the lanes of a warp.
u64 block_rank_in_cluster(const Warp& warp) {
  u64 rank = 0;
  for (const unsigned axis : {2U, 1U, 0U})
    rank = rank * cluster_size(warp, axis) + block_in_cluster(warp, axis);
  return rank;
}
u64 blocks_per_cluster(const Warp& warp) { return volume(launch_shape(warp).cluster); }
u64 warp_in_block(const Warp& warp) { return warp.index(); }
u64 multiprocessor_id(const Warp& warp) { return warp.block().multiprocessor(); }
u64 multiprocessors_per_gpu(const Warp& warp) { return gpu_profile(warp).multiprocessor_count; }
u64 dynamic_shared_size(const Warp& warp) { return launch_shape(warp).dynamic_shared_bytes; }
u64 grid_workspace_high(const Warp& warp) { return warp.block().launch().grid_workspace() >> 32; }
u64 grid_workspace_low(const Warp& warp) { return warp.block().launch().grid_workspace() & UINT32_MAX; }

// Registers that depend only on the lane.
u64 lane_id(unsigned lane) { return lane; }
u64 lanes_equal_to(unsigned lane) { return u64{1} << lane; }
u64 lanes_below(unsigned lane) { return low_bit_mask(lane); }
u64 lanes_up_to(unsigned lane) { return low_bit_mask(lane + 1); }
u64 lanes_above(unsigned lane) { return kAllLanes & ~lanes_up_to(lane); }
u64 lanes_from(unsigned lane) { return kAllLanes & ~lanes_below(lane); }

// Clocks, which show simulated time since the start of the run.
u64 elapsed_cycles(const Warp& warp) { return static_cast<u64>(warp.now() / gpu_profile(warp).cycle_time); }
u64 elapsed_cycles_high(const Warp& warp) { return elapsed_cycles(warp) >> 32; }
u64 elapsed_ns(const Warp& warp) { return static_cast<u64>(warp.now() / 1ns); }
u64 elapsed_ns_high(const Warp& warp) { return elapsed_ns(warp) >> 32; }

unsigned axis_of(const Instruction& instruction) {
  return static_cast<unsigned>(instruction.packed_modifiers);
}

void write_to_active_lanes(Warp& warp, const Instruction& instruction, LaneMask active, u64 value) {
  LaneValues& output = warp.values(instruction.outputs[0]);
  for_each_lane_vectorized(active, [&](unsigned lane) { output[lane] = value; });
}

void read_thread_in_block(Warp& warp, const Instruction& instruction, LaneMask active) {
  LaneValues& output = warp.values(instruction.outputs[0]);
  const unsigned axis = axis_of(instruction);
  for_each_lane(active, [&](unsigned lane) {
    output[lane] = coordinate(warp.thread_index(lane), launch_shape(warp).block, axis);
  });
}

template <u64 (*Get)(const Warp&, unsigned axis)>
void read_by_axis(Warp& warp, const Instruction& instruction, LaneMask active) {
  write_to_active_lanes(warp, instruction, active, Get(warp, axis_of(instruction)));
}

template <u64 (*Get)(const Warp&)>
void read_scalar(Warp& warp, const Instruction& instruction, LaneMask active) {
  write_to_active_lanes(warp, instruction, active, Get(warp));
}

template <u64 (*Get)(unsigned lane)>
void read_by_lane(Warp& warp, const Instruction& instruction, LaneMask active) {
  LaneValues& output = warp.values(instruction.outputs[0]);
  for_each_lane(active, [&](unsigned lane) { output[lane] = Get(lane); });
}

// A loop that reads a clock may behave differently in each iteration, so its warp must keep running it, and
// may not just wait for memory to change (see sm/spin_detector.hpp).
template <u64 (*Get)(const Warp&)>
void read_clock(Warp& warp, const Instruction& instruction, LaneMask active) {
  write_to_active_lanes(warp, instruction, active, Get(warp));
  warp.spin_detector().mark_not_spinning(active);
}

struct SpecialRegister {
  std::string_view name;  // Without .x, .y or .z.
  Instruction::Execute execute;
  bool is_clock = false;
};

constexpr SpecialRegister clock_register(std::string_view name, Instruction::Execute execute) {
  return {.name = name, .execute = execute, .is_clock = true};
}

constexpr auto kSpecialRegisters = std::to_array<SpecialRegister>({
    {"%tid", &read_thread_in_block},
    {"%ntid", &read_by_axis<block_size>},
    {"%ctaid", &read_by_axis<block_in_grid>},
    {"%nctaid", &read_by_axis<grid_size>},
    {"%clusterid", &read_by_axis<cluster_in_grid>},
    {"%nclusterid", &read_by_axis<clusters_per_grid>},
    {"%cluster_ctaid", &read_by_axis<block_in_cluster>},
    {"%cluster_nctaid", &read_by_axis<cluster_size>},
    {"%cluster_ctarank", &read_scalar<block_rank_in_cluster>},
    {"%cluster_nctarank", &read_scalar<blocks_per_cluster>},
    {"%warpid", &read_scalar<warp_in_block>},
    {"%smid", &read_scalar<multiprocessor_id>},
    {"%nsmid", &read_scalar<multiprocessors_per_gpu>},
    {"%dynamic_smem_size", &read_scalar<dynamic_shared_size>},
    // cooperative_groups.h reads the address of the grid's barrier from these two.
    {"%envreg1", &read_scalar<grid_workspace_high>},
    {"%envreg2", &read_scalar<grid_workspace_low>},
    {"%laneid", &read_by_lane<lane_id>},
    {"%lanemask_eq", &read_by_lane<lanes_equal_to>},
    {"%lanemask_lt", &read_by_lane<lanes_below>},
    {"%lanemask_le", &read_by_lane<lanes_up_to>},
    {"%lanemask_gt", &read_by_lane<lanes_above>},
    {"%lanemask_ge", &read_by_lane<lanes_from>},
    clock_register("%clock", &read_clock<elapsed_cycles>),
    clock_register("%clock64", &read_clock<elapsed_cycles>),
    clock_register("%clock_hi", &read_clock<elapsed_cycles_high>),
    clock_register("%globaltimer", &read_clock<elapsed_ns>),
    clock_register("%globaltimer_lo", &read_clock<elapsed_ns>),
    clock_register("%globaltimer_hi", &read_clock<elapsed_ns_high>),
});

}  // namespace

bool try_emit_special_register_read(Decoder& decoder, std::string_view name, Slot destination) {
  u64 axis = 0;
  if (name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z")) {
    axis = static_cast<u64>(name.back() - 'x');
    name.remove_suffix(2);
  }
  const auto* const special = std::ranges::find(kSpecialRegisters, name, &SpecialRegister::name);
  if (special == kSpecialRegisters.end()) return false;
  Instruction& instruction = decoder.emit(special->execute, {destination});
  instruction.packed_modifiers = axis;
  instruction.needs_exact_time = special->is_clock;
  return true;
}

}  // namespace verbatim::gpu::isa
