// CUDA graphs: building and inspecting them, and instantiating, updating and launching their executable
// copies.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct CreateGraph {
  Handle graph_to_clone;  // 0 for an empty graph.
  Handle graph;           // out
};
struct DestroyGraph {
  Handle graph;
};
struct AddEmptyNode {
  Target target;
};
struct AddChildGraph {
  Target target;
  Handle child;
};
// Makes the node `to` depend on the node `from`.
struct AddDependency {
  Handle graph;
  Handle from;
  Handle to;
};
struct ListNodes {
  Handle graph;
  Flag only_roots;
  Span nodes;  // out
};
struct DescribeNode {
  Handle node;
  std::uint32_t type;  // out: a CUgraphNodeType
  Span dependencies;   // out
};
struct InstantiateGraph {
  Handle graph;
  Handle executable;  // out
};
struct UpdateExecutable {
  Handle executable;
  Handle graph;
  std::uint32_t result;  // out: a CUgraphExecUpdateResult
  Handle error_node;     // out
};
struct DestroyExecutable {
  Handle executable;
};
struct LaunchGraph {
  Target target;
  Handle executable;
  Flag is_upload;  // cuGraphUpload only has its arguments checked.
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// Bounds the recursion over child graphs. The value is arbitrary.
constexpr int kMaxGraphNesting = 64;

// A node's handle has the node's index in this many low bits, and its graph's handle above them.
constexpr unsigned kNodeIndexBits = 24;
constexpr Handle node_handle(Handle graph, std::size_t index) { return graph << kNodeIndexBits | index; }
constexpr Handle graph_of(Handle node) { return node >> kNodeIndexBits; }

ExecutableGraph& find_executable(Session& session, Handle executable) {
  return find_or_fail(session.executables, executable, Status::kInvalidValue);
}

// The values of CUgraphNodeType.
enum class NodeType : std::uint8_t {
  kKernel = 0,
  kMemcpy = 1,
  kMemset = 2,
  kHost = 3,
  kGraph = 4,
  kEmpty = 5,
  kWaitEvent = 6,
  kEventRecord = 7,
  kBatchMemOp = 12,
};

// A visitor for Operation.
struct NodeTypeOf {
  NodeType operator()(const gpu::Operation& operation) const { return std::visit(*this, operation); }
  NodeType operator()(const gpu::NoOperation& /*operation*/) const { return NodeType::kEmpty; }
  NodeType operator()(const gpu::RunKernel& /*operation*/) const { return NodeType::kKernel; }
  NodeType operator()(const gpu::Copy& /*operation*/) const { return NodeType::kMemcpy; }
  NodeType operator()(const gpu::Fill& /*operation*/) const { return NodeType::kMemset; }
  NodeType operator()(const gpu::WriteValue& /*operation*/) const { return NodeType::kBatchMemOp; }
  NodeType operator()(const gpu::WaitValue& /*operation*/) const { return NodeType::kBatchMemOp; }
  NodeType operator()(const HostFunction& /*operation*/) const { return NodeType::kHost; }
  NodeType operator()(const EventRecord& /*operation*/) const { return NodeType::kEventRecord; }
  NodeType operator()(const EventWait& /*operation*/) const { return NodeType::kWaitEvent; }
  NodeType operator()(const ChildGraph& /*operation*/) const { return NodeType::kGraph; }
};

NodeType type_of(const Node& node) { return std::visit(NodeTypeOf{}, node.operation); }

// Orders the nodes so that each comes after its dependencies. Nodes in or after a cycle are left out.
std::vector<std::size_t> topological_order(const Graph& graph) {
  std::vector<std::vector<std::size_t>> dependents(graph.nodes.size());
  std::vector<std::size_t> unmet_dependencies(graph.nodes.size());
  std::vector<std::size_t> order;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::size_t dependency : graph.nodes[node].dependencies)
      dependents[dependency].push_back(node);
    unmet_dependencies[node] = graph.nodes[node].dependencies.size();
    if (unmet_dependencies[node] == 0) order.push_back(node);
  }
  for (std::size_t next = 0; next < order.size(); ++next) {
    for (const std::size_t dependent : dependents[order[next]]) {
      --unmet_dependencies[dependent];
      if (unmet_dependencies[dependent] == 0) order.push_back(dependent);
    }
  }
  return order;
}

// Fails the call if the graph or a child graph has a cycle, or if the graphs nest too deeply.
void require_runnable(const Graph& graph, int depth = 0) {
  require(depth < kMaxGraphNesting && topological_order(graph).size() == graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (const auto* child = std::get_if<ChildGraph>(&node.operation))
      require_runnable(*child->graph, depth + 1);
  }
}

void create_graph(Call& call, requests::CreateGraph& request) {
  Graph graph = request.graph_to_clone != 0 ? find_graph(call.session, request.graph_to_clone) : Graph{};
  request.graph = call.session.new_handle();
  call.session.graphs[request.graph] = std::move(graph);
}

void destroy_graph(Call& call, requests::DestroyGraph& request) {
  const bool is_being_captured =
      std::ranges::count(call.session.active_captures, request.graph, &Capture::graph) > 0;
  require(!is_being_captured, Status::kIllegalState);
  require(call.session.graphs.erase(request.graph) > 0);
}

void add_empty_node(Call& call, requests::AddEmptyNode& request) {
  submit(call, request.target, gpu::NoOperation{});
}

void add_child_graph(Call& call, requests::AddChildGraph& request) {
  const Graph& child = find_graph(call.session, request.child);
  require_runnable(child, /*depth=*/1);
  submit(call, request.target, ChildGraph{std::make_shared<Graph>(child)});
}

void add_dependency(Call& call, requests::AddDependency& request) {
  const std::size_t from = node_index(call.session, request.graph, request.from);
  const std::size_t to = node_index(call.session, request.graph, request.to);
  std::vector<std::size_t>& dependencies = find_graph(call.session, request.graph).nodes[to].dependencies;
  require(from != to && std::ranges::count(dependencies, from) == 0);
  dependencies.push_back(from);
}

void list_nodes(Call& call, requests::ListNodes& request) {
  const Graph& graph = find_graph(call.session, request.graph);
  std::vector<Handle> nodes;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (request.only_roots == 0 || graph.nodes[index].dependencies.empty())
      nodes.push_back(node_handle(request.graph, index));
  }
  call.session.write_handles(request.nodes, nodes);
}

void describe_node(Call& call, requests::DescribeNode& request) {
  const Handle graph = graph_of(request.node);
  const Node& node = find_graph(call.session, graph).nodes[node_index(call.session, graph, request.node)];
  std::vector<Handle> dependencies;
  dependencies.reserve(node.dependencies.size());
  for (const std::size_t index : node.dependencies) dependencies.push_back(node_handle(graph, index));
  request.type = static_cast<std::uint32_t>(type_of(node));
  call.session.write_handles(request.dependencies, dependencies);
}

void instantiate_graph(Call& call, requests::InstantiateGraph& request) {
  const Graph& graph = find_graph(call.session, request.graph);
  require_runnable(graph);
  request.executable = call.session.new_handle();
  call.session.executables.emplace(request.executable, ExecutableGraph{request.graph, graph});
}

// An update may change the parameters of nodes, but not their types or dependencies.
void update_executable(Call& call, requests::UpdateExecutable& request) {
  // Values of CUgraphExecUpdateResult.
  constexpr std::uint32_t kUpdated = 0;
  constexpr std::uint32_t kTopologyChanged = 2;
  constexpr std::uint32_t kNodeTypeChanged = 3;
  Graph& current = find_executable(call.session, request.executable).graph;
  const Graph& updated = find_graph(call.session, request.graph);
  request.result = updated.nodes.size() == current.nodes.size() ? kUpdated : kTopologyChanged;
  for (std::size_t index = 0; request.result == kUpdated && index < updated.nodes.size(); ++index) {
    if (type_of(updated.nodes[index]) != type_of(current.nodes[index])) request.result = kNodeTypeChanged;
    if (updated.nodes[index].dependencies != current.nodes[index].dependencies)
      request.result = kTopologyChanged;
    if (request.result != kUpdated) request.error_node = node_handle(request.graph, index);
  }
  require(request.result == kUpdated, Status::kGraphUpdateFailure);
  current = updated;
}

void destroy_executable(Call& call, requests::DestroyExecutable& request) {
  require(call.session.executables.erase(request.executable) > 0);
}

void launch_graph(Call& call, requests::LaunchGraph& request) {
  ExecutableGraph& executable = find_executable(call.session, request.executable);
  const Stream& stream = call.stream(request.target.stream);
  if (request.is_upload != 0) return;
  // A launch waits for the previous launch of the same executable graph, even one in another stream.
  if (!stream.capture && !gpu::is_reached(executable.last_launch))
    submit(call, request.target, EventWait{std::make_shared<Event>(Event{.marker = executable.last_launch})});
  gpu::Marker done = submit(call, request.target, ChildGraph{std::make_shared<Graph>(executable.graph)});
  // A launch that was captured has not run, and has no marker.
  if (done) executable.last_launch = std::move(done);
}

}  // namespace

Graph& find_graph(Session& session, Handle graph) {
  return find_or_fail(session.graphs, graph, Status::kInvalidValue);
}

std::size_t node_index(Session& session, Handle graph, Handle node) {
  // For a node of another graph, this unsigned difference is too large to be an index.
  const std::size_t index = node - node_handle(graph, 0);
  require(index < find_graph(session, graph).nodes.size());
  return index;
}

Handle add_node(Session& session, Handle graph, Node node, const std::vector<Handle>& dependencies) {
  std::vector<Node>& nodes = find_graph(session, graph).nodes;
  require(nodes.size() < (std::size_t{1} << kNodeIndexBits), Status::kOutOfMemory);
  for (const Handle dependency : dependencies)
    node.dependencies.push_back(node_index(session, graph, dependency));
  nodes.push_back(std::move(node));
  return node_handle(graph, nodes.size() - 1);
}

void replace_node(Session& session, const Target& target, Node node) {
  const Handle source_graph = graph_of(target.node);
  const bool is_in_executable = target.executable != 0;
  if (is_in_executable) require(find_executable(session, target.executable).source_graph == source_graph);
  Graph& graph = is_in_executable ? find_executable(session, target.executable).graph
                                  : find_graph(session, source_graph);
  const std::size_t index = target.node - node_handle(source_graph, 0);
  require(index < graph.nodes.size() && type_of(graph.nodes[index]) == type_of(node));
  node.dependencies = std::move(graph.nodes[index].dependencies);
  graph.nodes[index] = std::move(node);
}

gpu::Marker schedule_graph(Session& session, const Graph& graph, const gpu::Marker& after) {
  for (const Node& node : graph.nodes) session.require_no_fault(node.context);
  std::vector<gpu::Marker> node_done(graph.nodes.size());
  for (const std::size_t index : topological_order(graph)) {
    const Node& node = graph.nodes[index];
    std::vector<gpu::Marker> dependencies;
    dependencies.reserve(node.dependencies.size());
    for (const std::size_t dependency : node.dependencies) dependencies.push_back(node_done[dependency]);
    node_done[index] = schedule(session, session.context(node.context), node.operation,
                                dependencies.empty() ? after : gpu::join(dependencies));
  }
  gpu::Marker done = node_done.empty() ? after : gpu::join(node_done);
  // The callback does nothing, but its copy of `retained_objects` keeps the graph's user objects and memory
  // alive until the launch has completed.
  if (!graph.retained_objects.empty()) gpu::when_reached(done, [objects = graph.retained_objects] {});
  return done;
}

std::vector<Handler> graph_handlers() {
  return {
      make_handler(create_graph),       make_handler(destroy_graph),     make_handler(add_empty_node),
      make_handler(add_child_graph),    make_handler(add_dependency),    make_handler(list_nodes),
      make_handler(describe_node),      make_handler(instantiate_graph), make_handler(update_executable),
      make_handler(destroy_executable), make_handler(launch_graph),
  };
}

}  // namespace verbatim::cuda
