// The firmware commands that create completion queues and shared receive queues. The program supplies the
// ring and the doorbell record as ranges of umems, which are memory that it has registered with DEVX.
#include <array>

#include "emu/kernel/devx/command.hpp"

namespace verbatim::kernel::devx {
namespace {

Object create_cq(Context& context, const BitView& in) {
  constexpr std::uint64_t kDoorbellRecordBytes = 8;
  const BitView fields = in.at(create_cq_in::kCqc);
  if (fields.get<bool>(cqc::kCqeCompEn)) context.fail_unsupported("CQE compression");

  Dependencies dependencies(context.objects());
  nic::CqSpec spec{
      .space = &context.space(),
      .doorbell_record = dependencies.add_umem_range(
          fields.get(cqc::kDbrUmemId), fields.get<std::uint64_t>(cqc::kDbrAddr), kDoorbellRecordBytes),
      .entries = 1U << fields.get(cqc::kLogCqSize),
      .cqe_size = fields.get(cqc::kCqeSz) == 0 ? 64U : 128U,
      .collapsed = fields.get<bool>(cqc::kCc),
      .ignore_overrun = fields.get<bool>(cqc::kOi),
      .events = &context.events(),
  };
  // A collapsed CQ writes every CQE to its first slot.
  const std::uint64_t slots = spec.collapsed ? 1 : spec.entries;
  spec.ring =
      dependencies.add_umem_range(in.get(create_cq_in::kCqUmemId),
                                  in.get<std::uint64_t>(create_cq_in::kCqUmemOffset), slots * spec.cqe_size);
  return {.kind = ObjectKind::kCq,
          .number = context.nic().create_cq(spec),
          .dependencies = dependencies.handles()};
}

// A receive memory pool (RMP) is the firmware's name for an SRQ.
Object create_rmp(Context& context, const BitView& in) {
  constexpr std::uint64_t kDoorbellRecordBytes = 4;
  const BitView fields = in.at(create_rmp_in::kWq);
  const std::uint32_t type = fields.get(wq::kWqType);
  if (type != wq::kLinkedList && type != wq::kCyclic) context.fail_unsupported("a striding receive queue");

  Dependencies dependencies(context.objects());
  nic::SrqSpec spec{
      .space = &context.space(),
      .pd = dependencies.add(ObjectKind::kPd, fields.get(wq::kPd)),
      .doorbell_record = dependencies.add_umem_range(
          fields.get(wq::kDbrUmemId), fields.get<std::uint64_t>(wq::kDbrAddr), kDoorbellRecordBytes),
      .entries = 1U << fields.get(wq::kLogWqSz),
      .stride = 1U << fields.get(wq::kLogWqStride),
      .cyclic = type == wq::kCyclic,
      .events = &context.events(),
  };
  spec.ring =
      dependencies.add_umem_range(fields.get(wq::kWqUmemId), fields.get<std::uint64_t>(wq::kWqUmemOffset),
                                  std::uint64_t{spec.entries} * spec.stride);
  const std::uint32_t number = context.nic().create_srq(spec);
  context.nic().srq(number).limit = fields.get(wq::kLwm);
  return {.kind = ObjectKind::kSrq, .number = number, .dependencies = dependencies.handles()};
}

}  // namespace

std::span<const Command> queue_commands() {
  static constexpr auto kCommands = std::to_array<Command>({
      {.opcode = kCreateCq, .create = create_cq},
      {.opcode = kCreateRmp, .create = create_rmp},
  });
  return kCommands;
}

}  // namespace verbatim::kernel::devx
