// Takes one file lock.
//
//   lock-file try  fcntl|flock shared|exclusive FILE [START LENGTH]
//   lock-file NAME fcntl|flock shared|exclusive FILE [START LENGTH]
//
// The first form fails if the lock is not free. The second waits for it, creates FILE.NAME.held,
// and keeps it until SIGTERM; it creates FILE.NAME.released just before it lets go. The times of
// those files all come from the server's clock.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

volatile std::sig_atomic_t terminated = 0;

bool take(int fd, const std::vector<std::string>& words, bool wait) {
  const bool exclusive = words[2] == "exclusive";
  if (words[1] == "flock") {
    return flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | (wait ? 0 : LOCK_NB)) == 0;
  }
  struct flock lock{};
  lock.l_type = exclusive ? F_WRLCK : F_RDLCK;
  if (words.size() == 6) {
    lock.l_start = std::stoll(words[4]);
    lock.l_len = std::stoll(words[5]);
  }
  return fcntl(fd, wait ? F_SETLKW : F_SETLK, &lock) == 0;
}

bool create(const std::string& path) { return close(creat(path.c_str(), 0666)) == 0; }

bool hold(const std::string& prefix) {
  sigset_t term;
  sigset_t before;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, &before);
  if (!create(prefix + ".held")) return false;
  while (terminated == 0) sigsuspend(&before);
  return create(prefix + ".released");
}

}  // namespace

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  if (words.size() != 4 && words.size() != 6) {
    std::fputs("usage: lock-file try|NAME fcntl|flock shared|exclusive FILE [START LENGTH]\n",
               stderr);
    return 2;
  }
  struct sigaction action{};  // Without SA_RESTART, so that it interrupts a wait.
  action.sa_handler = [](int) { terminated = 1; };
  sigaction(SIGTERM, &action, nullptr);

  const bool waits = words[0] != "try";
  const int fd = open(words[3].c_str(), O_RDWR | O_CREAT, 0666);
  if (fd >= 0 && take(fd, words, waits) && (!waits || hold(words[3] + "." + words[0]))) return 0;
  std::perror("lock-file");
  return 1;
}
