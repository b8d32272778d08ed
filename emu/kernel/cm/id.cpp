#include "emu/kernel/cm/id.hpp"

#include <algorithm>

#include "emu/kernel/device_info.hpp"

namespace verbatim::kernel::cm {

ib_uverbs_ah_attr to_ah_attr(const nic::Path& path) {
  ib_uverbs_ah_attr attributes{};
  std::ranges::copy(path.remote_gid, attributes.grh.dgid);
  attributes.grh.flow_label = path.flow_label;
  attributes.grh.sgid_index = path.gid_index;
  attributes.grh.hop_limit = path.hop_limit;
  attributes.grh.traffic_class = path.traffic_class;
  attributes.dlid = path.remote_lid;
  attributes.sl = path.service_level;
  attributes.is_global = path.global ? 1 : 0;
  attributes.port_num = kPortNumber;
  return attributes;
}

}  // namespace verbatim::kernel::cm
