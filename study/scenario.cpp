#include "study/scenario.hpp"

namespace verbatim::study {

void Workload::add_to(workloads::Builder& builder, bool has_nvlink) const {
  workloads::Setting own = setting;
  if (!has_nvlink) own.nvlink_ranks = 1;
  builder.begin(own);
  script ? script(builder) : builder.add_plain(flows);
  builder.end();
}

}  // namespace verbatim::study
