// Memory fences: fence, fence.proxy and the older membar.
#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/memory_operand.hpp"

namespace verbatim::gpu::isa {

bool decode_fence(Decoder& decoder) {
  if (decoder.mnemonic() != "fence" && decoder.mnemonic() != "membar") return false;
  AccessType type{.kind = AccessType::Kind::kFence,
                  .semantics = consume_semantics(decoder, AccessType::Semantics::kAcquireRelease),
                  .scope = consume_scope(decoder, Scope::kGpu)};
  if (decoder.consume("proxy")) {
    // In PTX a proxy is a way of accessing memory, such as an asynchronous copy, and a proxy fence orders
    // accesses that use different ways. It releases nothing to other threads.
    type.semantics = AccessType::Semantics::kWeak;
    const bool is_alias = decoder.consume_one_of({"async", "alias"}) == "alias";
    type.proxy = is_alias ? AccessType::Proxy::kAlias : AccessType::Proxy::kAsync;
    decoder.consume_one_of({"global", "shared::cta"});
  }
  emit_fence(decoder, type);
  return true;
}

}  // namespace verbatim::gpu::isa
