// The reliable connection service (RC): InfiniBand specification, volume 1, section 9.7.
#include "emu/nic/transport/ib/reliable_transport.hpp"

namespace verbatim::nic {

TransportKind rc_transport() {
  return {.service = fabric::Service::kRc,
          .is_reliable = true,
          .make = [](QpContext& qp) -> std::unique_ptr<Transport> {
            return std::make_unique<ReliableTransport>(qp, /*addressing=*/nullptr);
          }};
}

}  // namespace verbatim::nic
