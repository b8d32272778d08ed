#include "core/device.hpp"

#include "core/detail/devices/nics.hpp"
#include "core/detail/devices/rdma_errors.hpp"

namespace gdaki {

Device::Device(const std::string& name)
    : context_(detail::open_nic(name.empty() ? detail::usable_nics().front().name : name)) {
  detail::DeviceContext& context = *context_;
  ibv_context* const verbs = context.verbs.get();
  context.pd = detail::own_or_throw(ibv_alloc_pd(verbs), ibv_dealloc_pd, "allocate a protection domain");
  if (!context.has_devx()) return;
  context.uar = detail::own_or_throw(mlx5dv_devx_alloc_uar(verbs, MLX5DV_UAR_ALLOC_TYPE_NC),
                                     mlx5dv_devx_free_uar, "allocate a doorbell page");

  mlx5dv_pd mlx5_pd{};
  mlx5dv_obj object{};
  object.pd = {.in = context.pd.get(), .out = &mlx5_pd};
  detail::throw_on_error(mlx5dv_init_obj(&object, MLX5DV_OBJ_PD), "read the protection domain's number");
  context.pd_number = mlx5_pd.pdn;
}

const std::shared_ptr<detail::DeviceContext>& detail::context_of(const Device& device) {
  return device.context_;
}

std::string Device::name() const { return ibv_get_device_name(context_->verbs->device); }

}  // namespace gdaki
