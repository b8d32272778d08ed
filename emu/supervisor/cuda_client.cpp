#include "emu/supervisor/cuda_client.hpp"

namespace verbatim::supervisor {

CudaClient::CudaClient(cuda::Driver& driver, const ProcessIdentity& identity, memory::AddressSpace& space,
                       const kernel::DeviceFiles& device_files, Journal& journal, Observer& observer)
    : identity_(identity),
      space_(space),
      device_files_(device_files),
      journal_(journal),
      observer_(observer),
      session_(driver.open_session(*this)) {}

std::unique_ptr<memory::MmioDevice> CudaClient::doorbell_at(memory::Address address) const {
  return device_files_.doorbell_at(address);
}

// Also records those folders, and the PTX folder beside the binary, as inputs of the run.
std::vector<std::filesystem::path> CudaClient::ptx_folders_for(const std::filesystem::path& binary) {
  for (const std::filesystem::path& folder : identity_.ptx_folders) journal_.record_ptx_folder(folder);
  journal_.record_ptx_folder(binary.string() + ".ptx");
  return identity_.ptx_folders;
}

void CudaClient::report(Problem kind, const std::string& message) {
  observer_.on_problem(kind, identity_.job, identity_.rank, identity_.pid, message);
}

}  // namespace verbatim::supervisor
