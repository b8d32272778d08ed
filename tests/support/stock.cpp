#include "tests/support/stock.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <regex>

namespace verbatim::test {

int find_free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe, reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size);
  close(probe);
  return ntohs(address.sin_port);
}

Outcome StockTest::run_server_and_client(const std::string& server, const std::string& client,
                                         const std::string& flags) const {
  // The server is ready when its TCP socket is in state 0A (LISTEN), or when all its threads are blocked in
  // one of three system calls, which /proc gives by their x86-64 numbers: a one-byte recvfrom (45) with
  // MSG_PEEK, which is how a thread waits for an RDMA CM event under the emulator; poll (7); or futex (202).
  const std::string wait_for_server = R"sh(
until grep -qs ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 ||
      ! grep -Eqsv '^(45 0x[0-9a-f]* 0x[0-9a-f]* 0x1 0x2|7|202) ' /proc/$server/task/*/syscall; do
  kill -0 $server || { cat server.txt; exit 9; }
  sleep 0.01
done
)sh";
  const std::string collect_statuses = R"sh(
client=$?
[ $client = 0 ] || kill $server
wait $server; server=$?
cat server.txt
exit $((client + server))
)sh";
  const std::string start_server = server + " >server.txt 2>&1 & server=$!";
  write("pair.sh", "port=" + std::to_string(find_free_port()) + "\n" + start_server + wait_for_server +
                       "VERBATIM_HOST=1 " + client + collect_statuses);
  return shell(unprivileged_verbatim() + " exec --json result.json --timeout 100s " + flags +
               " -- sh pair.sh");
}

std::string StockTest::unprivileged_verbatim() const {
  if (geteuid() != 0) return "ulimit -l 0 && verbatim";
  // The user "nobody" may be unable to read the build folder, so it runs a copy.
  const std::string copy_build = "{ [ -d copy ] || { mkdir copy && cp -r '" + build_path("bin") + "' '" +
                                 build_path("lib") + "' copy; }; }";
  const std::string as_nobody = "TMPDIR=$PWD setpriv --reuid=65534 --regid=65534 --clear-groups";
  return copy_build + " && chmod -R a+rwX . && ulimit -l 0 && " + as_nobody + " copy/bin/verbatim";
}

std::vector<double> Perftest::run_perftest(const std::string& command, const std::string& flags) const {
  // -F silences perftest's warning about the CPU's frequency. 198.18.0.1 is the server's emulated address.
  const Outcome outcome =
      run_server_and_client(command + " -F -p $port", command + " -F -p $port 198.18.0.1", flags);
  EXPECT_EQ(outcome.status, 0) << command << outcome;
  std::smatch match;
  const std::regex result_line("\n ([0-9]+ +[0-9]+ +[0-9.]+[^\n]+)");
  std::regex_search(outcome.out, match, result_line);
  std::istringstream line(match[1]);
  std::vector<double> figures{std::istream_iterator<double>(line), {}};
  figures.resize(5);
  return figures;
}

}  // namespace verbatim::test
