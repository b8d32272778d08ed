#include "study/scenario.hpp"

namespace verbatim::study {

void Workload::add_to(workloads::Builder& builder, bool has_nvlink) const {
  workloads::WorkloadOptions effective_setting = setting;
  if (!has_nvlink) effective_setting.nvlink_domain_size = 1;
  builder.begin_workload(effective_setting);
  if (script) {
    script(builder);
  } else {
    builder.add_plain_flows(flows);
  }
  builder.end_workload();
}

}  // namespace verbatim::study
