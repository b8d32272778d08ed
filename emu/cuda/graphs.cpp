// Graphs, their executable copies, and the user objects that they keep alive.
#include <algorithm>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

constexpr unsigned kNodeBits = 24;
constexpr int kMaxGraphNesting = 64;
constexpr std::int64_t kMaxGraphReferences = 1 << 16;

// A node's handle holds its graph's.
constexpr Handle node_handle(Handle graph, std::size_t index) { return graph << kNodeBits | index; }
constexpr Handle graph_of(Handle node) { return node >> kNodeBits; }

Graph& find_graph(Session& session, Handle graph) {
  return look_up(session.graphs, graph, request::kInvalidValue);
}

Executable& find_executable(Session& session, Handle executable) {
  return look_up(session.executables, executable, request::kInvalidValue);
}

// As CUgraphNodeType.
std::uint32_t type_of(const Node& node) {
  constexpr std::array<std::uint32_t, std::variant_size_v<gpu::Operation>> kOfGpu{5, 0, 1, 2, 12, 12};
  constexpr std::array<std::uint32_t, std::variant_size_v<Operation>> kOfOthers{0, 3, 7, 6, 4};
  const auto* work = std::get_if<gpu::Operation>(&node.operation);
  return work != nullptr ? kOfGpu.at(work->index()) : kOfOthers.at(node.operation.index());
}

// Each node comes after its dependencies. Those in a cycle are left out.
std::vector<std::size_t> in_order(const Graph& graph) {
  std::vector<std::vector<std::size_t>> dependents(graph.nodes.size());
  std::vector<std::size_t> unmet(graph.nodes.size());
  std::vector<std::size_t> order;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::size_t before : graph.nodes[node].dependencies) dependents[before].push_back(node);
    unmet[node] = graph.nodes[node].dependencies.size();
    if (unmet[node] == 0) order.push_back(node);
  }
  for (std::size_t next = 0; next < order.size(); ++next) {
    for (const std::size_t after : dependents[order[next]]) {
      if (--unmet[after] == 0) order.push_back(after);
    }
  }
  return order;
}

void require_runnable(const Graph& graph, int depth = 0) {
  require(depth < kMaxGraphNesting && in_order(graph).size() == graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (const auto* child = std::get_if<ChildGraph>(&node.operation))
      require_runnable(*child->graph, depth + 1);
  }
}

void serve(Caller& caller, request::CreateGraph& call) {
  Graph graph = call.original != 0 ? find_graph(caller.session, call.original) : Graph{};
  caller.session.graphs[call.graph = caller.session.new_handle()] = std::move(graph);
}

void serve(Caller& caller, request::DestroyGraph& call) {
  require(std::ranges::count(caller.session.captures, call.graph, &Capture::graph) == 0,
          request::kIllegalState);
  require(caller.session.graphs.erase(call.graph) > 0);
}

void serve(Caller& caller, request::AddEmptyNode& call) { submit(caller, call.target, gpu::Nothing{}); }

void serve(Caller& caller, request::AddChildGraph& call) {
  const Graph& child = find_graph(caller.session, call.child);
  require_runnable(child, 1);
  submit(caller, call.target, ChildGraph{std::make_shared<Graph>(child)});
}

void serve(Caller& caller, request::AddDependency& call) {
  const std::size_t from = index_of_node(caller.session, call.graph, call.from);
  const std::size_t to = index_of_node(caller.session, call.graph, call.to);
  std::vector<std::size_t>& dependencies = find_graph(caller.session, call.graph).nodes[to].dependencies;
  require(from != to && std::ranges::count(dependencies, from) == 0);
  dependencies.push_back(from);
}

void serve(Caller& caller, request::ListNodes& call) {
  const Graph& graph = find_graph(caller.session, call.graph);
  std::vector<Handle> nodes;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    if (call.only_roots == 0 || graph.nodes[node].dependencies.empty())
      nodes.push_back(node_handle(call.graph, node));
  }
  caller.session.write_list(call.nodes, nodes);
}

void serve(Caller& caller, request::DescribeNode& call) {
  const Handle graph = graph_of(call.node);
  const Node& node = find_graph(caller.session, graph).nodes[index_of_node(caller.session, graph, call.node)];
  std::vector<Handle> nodes;
  nodes.reserve(node.dependencies.size());
  for (const std::size_t before : node.dependencies) nodes.push_back(node_handle(graph, before));
  call.type = type_of(node);
  caller.session.write_list(call.dependencies, nodes);
}

void serve(Caller& caller, request::Instantiate& call) {
  const Graph& graph = find_graph(caller.session, call.graph);
  require_runnable(graph);
  caller.session.executables.emplace(call.executable = caller.session.new_handle(),
                                     Executable{call.graph, graph});
}

void serve(Caller& caller, request::UpdateExecutable& call) {
  constexpr std::uint32_t kTopologyChanged = 2;
  constexpr std::uint32_t kNodeTypeChanged = 3;
  Graph& old = find_executable(caller.session, call.executable).graph;
  const Graph& graph = find_graph(caller.session, call.graph);
  call.result = graph.nodes.size() != old.nodes.size() ? kTopologyChanged : 0;
  for (std::size_t node = 0; call.result == 0 && node < graph.nodes.size(); ++node) {
    if (type_of(graph.nodes[node]) != type_of(old.nodes[node])) call.result = kNodeTypeChanged;
    if (graph.nodes[node].dependencies != old.nodes[node].dependencies) call.result = kTopologyChanged;
    if (call.result != 0) call.node = node_handle(call.graph, node);
  }
  require(call.result == 0, request::kGraphUpdateFailure);
  old = graph;
}

void serve(Caller& caller, request::DestroyExecutable& call) {
  require(caller.session.executables.erase(call.executable) > 0);
}

// A launch comes after the earlier ones of the same executable, in whatever stream.
void serve(Caller& caller, request::LaunchGraph& call) {
  Executable& executable = find_executable(caller.session, call.executable);
  const Stream& stream = caller.stream(call.target.stream);
  if (call.only_uploads != 0) return;
  if (!stream.capture && !gpu::reached(executable.last_launch))
    submit(caller, call.target,
           EventWait{std::make_shared<Event>(Event{0, false, false, executable.last_launch})});
  gpu::Marker done = submit(caller, call.target, ChildGraph{std::make_shared<Graph>(executable.graph)});
  if (done) executable.last_launch = std::move(done);
}

void serve(Caller& caller, request::CreateUserObject& call) {
  Session& session = caller.session;
  require(call.destructor.function != 0 && call.references > 0);
  call.object = session.new_handle();
  const std::shared_ptr<void> object(&session, [&session, call](void* /*unused*/) {
    session.user_objects.erase(call.object);
    session.host_functions.add(call.destructor);
  });
  session.user_objects[call.object] = object;
  session.user_references[call.object] = {object, call.references};
}

void serve(Caller& caller, request::CountReferences& call) {
  Session& session = caller.session;
  const std::shared_ptr<void> object =
      look_up(session.user_objects, call.object, request::kInvalidValue).lock();
  const auto own = session.user_references.find(call.object);
  const std::int64_t count = own != session.user_references.end() ? own->second.second : 0;
  require(call.of_program >= -count && call.of_program <= INT32_MAX && call.of_graph <= kMaxGraphReferences);
  if (call.of_graph != 0) {
    auto& held = find_graph(session, call.graph).held;
    require(call.of_graph >= -static_cast<std::int64_t>(held.count(call.object)));
    for (; call.of_graph > 0; --call.of_graph) held.emplace(call.object, object);
    for (; call.of_graph < 0; ++call.of_graph) held.erase(held.find(call.object));
  }
  session.user_references[call.object] = {object, count + call.of_program};
  if (count + call.of_program == 0) session.user_references.erase(call.object);
}

}  // namespace

std::size_t index_of_node(Session& session, Handle graph, Handle node) {
  const std::size_t index = node - node_handle(graph, 0);
  require(index < find_graph(session, graph).nodes.size());
  return index;
}

Handle add_node(Session& session, Handle graph, Node node, const std::vector<Handle>& dependencies) {
  std::vector<Node>& nodes = find_graph(session, graph).nodes;
  require(nodes.size() >> kNodeBits == 0, request::kOutOfMemory);
  for (const Handle before : dependencies) node.dependencies.push_back(index_of_node(session, graph, before));
  nodes.push_back(std::move(node));
  return node_handle(graph, nodes.size() - 1);
}

void replace_node(Session& session, const request::Target& target, Node node) {
  const Handle original = graph_of(target.node);
  require(target.executable == 0 || find_executable(session, target.executable).original == original);
  Graph& graph = target.executable != 0 ? find_executable(session, target.executable).graph
                                        : find_graph(session, original);
  const std::size_t index = target.node - node_handle(original, 0);
  require(index < graph.nodes.size() && type_of(graph.nodes[index]) == type_of(node));
  node.dependencies = std::move(graph.nodes[index].dependencies);
  graph.nodes[index] = std::move(node);
}

gpu::Marker start_graph(Session& session, const Graph& graph, const gpu::Marker& after) {
  for (const Node& node : graph.nodes) session.require_no_fault(node.context);
  std::vector<gpu::Marker> ends(graph.nodes.size());
  for (const std::size_t index : in_order(graph)) {
    const Node& node = graph.nodes[index];
    std::vector<gpu::Marker> before;
    before.reserve(node.dependencies.size());
    for (const std::size_t dependency : node.dependencies) before.push_back(ends[dependency]);
    ends[index] = start(session, session.context(node.context), node.operation,
                        before.empty() ? after : gpu::join(before));
  }
  gpu::Marker done = ends.empty() ? after : gpu::join(ends);
  if (!graph.held.empty()) gpu::when_reached(done, [held = graph.held] {});
  return done;
}

std::vector<Handler> graph_handlers() {
  return {
      handler<request::CreateGraph>(serve),      handler<request::DestroyGraph>(serve),
      handler<request::AddEmptyNode>(serve),     handler<request::AddChildGraph>(serve),
      handler<request::AddDependency>(serve),    handler<request::ListNodes>(serve),
      handler<request::DescribeNode>(serve),     handler<request::Instantiate>(serve),
      handler<request::UpdateExecutable>(serve), handler<request::DestroyExecutable>(serve),
      handler<request::LaunchGraph>(serve),      handler<request::CreateUserObject>(serve),
      handler<request::CountReferences>(serve),
  };
}

}  // namespace verbatim::cuda
