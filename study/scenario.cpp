#include "study/scenario.hpp"

namespace verbatim::study {

void Workload::add_to(workloads::Builder& builder, bool has_nvlink) const {
  workloads::Setting effective_setting = setting;
  if (!has_nvlink) effective_setting.nvlink_ranks = 1;
  builder.begin(effective_setting);
  if (script) {
    script(builder);
  } else {
    builder.add_plain(flows);
  }
  builder.end();
}

}  // namespace verbatim::study
