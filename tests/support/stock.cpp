#include "tests/support/stock.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <regex>

namespace verbatim::test {

int free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe, reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size);
  close(probe);
  return ntohs(address.sin_port);
}

// A server is ready with a listening socket (state 0A), or when each thread waits: for a CM event (the only
// `recv` with MSG_PEEK, or a `poll`), or for another thread (`futex`).
Outcome StockTest::pair(const std::string& server, const std::string& client,
                        const std::string& flags) const {
  write("pair.sh", "port=" + std::to_string(free_port()) + "\n" + server + R"sh( >server.txt 2>&1 & server=$!
until grep -qs ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 ||
      ! grep -Eqsv '^(45 0x[0-9a-f]* 0x[0-9a-f]* 0x1 0x2|7|202) ' /proc/$server/task/*/syscall; do
  kill -0 $server || { cat server.txt; exit 9; }
  sleep 0.01
done
VERBATIM_HOST=1 )sh" + client +
                       "\nclient=$?\n[ $client = 0 ] || kill $server\nwait $server; server=$?\ncat "
                       "server.txt\nexit $((client + server))\n");
  return shell(unprivileged() + " exec --json result.json --timeout 100s " + flags + " -- sh pair.sh");
}

// Nobody may not be able to reach the build, and so runs a copy.
std::string StockTest::unprivileged() const {
  if (geteuid() != 0) return "ulimit -l 0 && verbatim";
  return "{ [ -d copy ] || { mkdir copy && cp -r '" + build_path("bin") + "' '" + build_path("lib") +
         "' copy; }; } && chmod -R a+rwX . && ulimit -l 0 && TMPDIR=$PWD setpriv --reuid=65534 --regid=65534 "
         "--clear-groups copy/bin/verbatim";
}

std::vector<double> Perftest::measure(const std::string& command, const std::string& flags) const {
  const Outcome outcome = pair(command + " -F -p $port", command + " -F -p $port 198.18.0.1", flags);
  EXPECT_EQ(outcome.status, 0) << command << outcome;
  std::smatch match;
  std::regex_search(outcome.out, match, std::regex("\n ([0-9]+ +[0-9]+ +[0-9.]+[^\n]+)"));
  std::istringstream line(match[1]);
  std::vector<double> figures{std::istream_iterator<double>(line), {}};
  figures.resize(5);
  return figures;
}

}  // namespace verbatim::test
