// Connects one process to the emulated CUDA driver (emu/cuda). It owns the process's session, and answers the
// driver's questions about the process.
#pragma once

#include <memory>

#include "emu/cuda/driver.hpp"
#include "emu/kernel/device_files.hpp"
#include "emu/supervisor/journal.hpp"
#include "emu/supervisor/observer.hpp"
#include "emu/supervisor/process_identity.hpp"

namespace verbatim::supervisor {

class CudaClient final : cuda::Client {
 public:
  // `device_files` finds the doorbell pages that the process registers with CUDA, and `journal` records the
  // PTX files that the driver reads.
  CudaClient(cuda::Driver& driver, const ProcessIdentity& identity, memory::AddressSpace& space,
             const kernel::DeviceFiles& device_files, Journal& journal, Observer& observer);
  CudaClient(const CudaClient&) = delete;
  CudaClient& operator=(const CudaClient&) = delete;

  cuda::Session& session() const { return *session_; }

 private:
  memory::AddressSpace& space() override { return space_; }
  std::uint32_t host() const override { return static_cast<std::uint32_t>(identity_.host); }
  std::unique_ptr<memory::Device> doorbell_at(memory::Address address) const override;
  std::vector<std::filesystem::path> ptx_folders_for(const std::filesystem::path& binary) override;
  void report(Problem kind, const std::string& message) override;

  const ProcessIdentity& identity_;
  memory::AddressSpace& space_;
  const kernel::DeviceFiles& device_files_;
  Journal& journal_;
  Observer& observer_;
  std::shared_ptr<cuda::Session> session_;  // last, because the session calls the functions above
};

}  // namespace verbatim::supervisor
