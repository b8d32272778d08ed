// CUDA user objects: reference-counted resources of the program, whose destructor runs when neither the
// program nor any graph refers to them. NCCL frees the resources of a captured graph this way.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct CreateUserObject {
  HostFunction destructor;
  std::uint32_t reference_count;
  Handle object;  // out
};
// Adds to the number of references that a graph holds, and to the number that the program holds.
struct ChangeReferenceCounts {
  Handle object;
  Handle graph;
  std::int64_t graph_delta;
  std::int64_t program_delta;
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// Each reference of a graph takes memory in the simulator, so one call may add only this many. The limit is
// arbitrary.
constexpr std::int64_t kMaxGraphDelta = 1 << 16;

void create_user_object(Call& call, requests::CreateUserObject& request) {
  Session& session = call.session;
  require(request.destructor.function != 0 && request.reference_count > 0);
  request.object = session.new_handle();
  // The pointer's value does not matter. Its deleter runs when the last reference is dropped.
  const std::shared_ptr<void> object(&session, [&session, request](void* /*unused*/) {
    session.user_objects.erase(request.object);
    session.host_functions.push(request.destructor);
  });
  session.user_objects[request.object] = object;
  session.user_object_references[request.object] = {.object = object, .count = request.reference_count};
}

void change_reference_counts(Call& call, requests::ChangeReferenceCounts& request) {
  Session& session = call.session;
  const std::shared_ptr<void> object =
      find_or_fail(session.user_objects, request.object, Status::kInvalidValue).lock();
  const auto references = session.user_object_references.find(request.object);
  const std::int64_t old_count =
      references != session.user_object_references.end() ? references->second.count : 0;
  require(request.program_delta >= -old_count && request.program_delta <= INT32_MAX);
  require(request.graph_delta <= kMaxGraphDelta);
  if (request.graph_delta != 0) {
    // A graph holds one entry for each of its references.
    auto& retained = find_graph(session, request.graph).retained_objects;
    require(request.graph_delta >= -static_cast<std::int64_t>(retained.count(request.object)));
    for (std::int64_t i = 0; i < request.graph_delta; ++i) retained.emplace(request.object, object);
    for (std::int64_t i = 0; i < -request.graph_delta; ++i) retained.erase(retained.find(request.object));
  }
  const std::int64_t new_count = old_count + request.program_delta;
  if (new_count == 0) {
    session.user_object_references.erase(request.object);
  } else {
    session.user_object_references[request.object] = {.object = object, .count = new_count};
  }
}

}  // namespace

std::vector<Handler> user_object_handlers() {
  return {
      make_handler(create_user_object),
      make_handler(change_reference_counts),
  };
}

}  // namespace verbatim::cuda
