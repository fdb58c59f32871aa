// Does random file operations as several users, and prints each result and then the whole tree.
// Two servers that behave alike give the same text for a seed.
//
//   random-operations FOLDER SERVER_FOLDER SEED STEPS
//
// SERVER_FOLDER is the same, empty, folder on the server's disk.

#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <functional>

#include "io/fd.h"
#include "tests/lab/programs/random-operations/describe.h"
#include "tests/lab/programs/support.h"

namespace {

using lab::octal;
using lab::outcome;
using std::to_string;

constexpr gid_t kTeam = 2000;
const lab::User kUsers[] = {
    {0, 0}, {0, 0}, {1001, 1001, {kTeam}}, {1002, 1002, {kTeam}}, {1003, 1003}};
constexpr uid_t kOwners[] = {0, 1001, 1002, 1003, static_cast<uid_t>(-1), static_cast<uid_t>(-1)};
constexpr gid_t kGroups[] = {0, 1001, 1002, kTeam, kTeam, static_cast<gid_t>(-1)};
// Kept mostly apart, or directories, which are harder to remove, would come to take every name.
constexpr const char* kFolderNames[] = {"a", "b", "c"};
constexpr const char* kFileNames[] = {"s", "t", "u", "v"};
constexpr mode_t kModes[] = {0777, 0777,  0777,  0775,  0755,  0666,  0644,  0600, 0444,
                             0711, 01777, 02777, 02775, 04755, 06777, 02666, 0};
constexpr mode_t kOpenFolderModes[] = {0777, 0777, 01777, 02777};
constexpr size_t kMaxDepth = 3;

// What a step would like to find at its path. It does not always get it.
enum class Want { kNothing, kNoFolder, kAnything, kFile, kDirectory, kSymlink };

// A step is chosen as root, and then run as a user.
struct Step {
  std::string description;
  std::function<std::string()> run;
};

class Chooser {
 public:
  Chooser(std::string server_folder, uint64_t seed)
      : server_folder_(std::move(server_folder)), random_(seed) {}

  const lab::User& user() { return random_.pick(kUsers); }

  Step step() {
    static constexpr Step (Chooser::* kKinds[])() = {
        &Chooser::create,       &Chooser::create,        &Chooser::write_file,
        &Chooser::write_file,   &Chooser::read_file,     &Chooser::resize,
        &Chooser::make_folder,  &Chooser::make_folder,   &Chooser::make_node,
        &Chooser::make_symlink, &Chooser::make_link,     &Chooser::remove_file,
        &Chooser::remove_file,  &Chooser::remove_folder, &Chooser::move,
        &Chooser::move,         &Chooser::change_mode,   &Chooser::change_owner,
        &Chooser::change_times, &Chooser::change_acl,    &Chooser::read_acl,
        &Chooser::read_status,  &Chooser::read_status,   &Chooser::read_link,
        &Chooser::list,         &Chooser::ask_for_access};
    return (this->*random_.pick(kKinds))();
  }

 private:
  bool has(const std::string& path, Want want) const {
    struct stat status{};
    if (lstat((server_folder_ + "/" + path).c_str(), &status) != 0) {
      const size_t slash = path.rfind('/');
      return (want == Want::kNothing || want == Want::kNoFolder) &&
             (slash == std::string::npos || has(path.substr(0, slash), Want::kDirectory));
    }
    return want == Want::kAnything || (want == Want::kFile && S_ISREG(status.st_mode)) ||
           (want == Want::kDirectory && S_ISDIR(status.st_mode)) ||
           (want == Want::kSymlink && S_ISLNK(status.st_mode));
  }

  std::string any_path(Want want) {
    const bool folder = want == Want::kDirectory || want == Want::kNoFolder ||
                        (want == Want::kAnything && random_.one_in(4));
    std::string path;
    for (size_t more = random_.below(kMaxDepth); more > 0; --more) {
      path.append(random_.pick(kFolderNames)).append("/");
    }
    return path + (folder ? random_.pick(kFolderNames) : random_.pick(kFileNames));
  }

  // Looks at the server's disk, so that the client's caches are not disturbed.
  std::string path(Want want) {
    if (random_.one_in(6)) want = Want::kAnything;
    std::string chosen = any_path(want);
    for (size_t tries = random_.one_in(16) ? 0 : 40; tries > 0 && !has(chosen, want); --tries) {
      chosen = any_path(want);
    }
    return chosen;
  }

  // The one known difference. When a user truncates a setuid or setgid file, we clear those bits,
  // as a local file system does, and the kernel's server does not.
  bool may_truncate(const std::string& path) const {
    struct stat status{};
    return stat((server_folder_ + "/" + path).c_str(), &status) != 0 ||
           (status.st_mode & (S_ISUID | S_ISGID)) == 0;
  }
  int truncation_of(const std::string& path) const { return may_truncate(path) ? O_TRUNC : 0; }

  static std::string write_at(const std::string& file, int flags, mode_t mode, size_t offset,
                              const std::string& data) {
    io::Fd fd(open(file.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | flags, mode));
    if (!fd) return outcome(-1);
    const std::string written =
        outcome(pwrite(fd.get(), data.data(), data.size(), static_cast<off_t>(offset)));
    return written + " " + outcome(close(fd.release()));
  }

  Step create() {
    const std::string file = path(Want::kNothing);
    const int flags = O_CREAT | random_.pick({0, O_EXCL, truncation_of(file)});
    const mode_t mode = random_.pick(kModes);
    const std::string data = random_.bytes(random_.below(100));
    return {"create " + file + " " + octal(flags) + " " + octal(mode),
            [=] { return write_at(file, flags, mode, 0, data); }};
  }

  Step write_file() {
    const std::string file = path(Want::kFile);
    const int flags = random_.pick({0, O_APPEND, truncation_of(file), O_SYNC, O_DIRECT});
    const size_t offset = random_.magnitude(14);
    const std::string data = random_.bytes(random_.magnitude(14));
    return {"write " + file + " " + octal(flags) + " " + to_string(offset),
            [=] { return write_at(file, flags, 0, offset, data); }};
  }

  Step resize() {
    const std::string file = path(Want::kFile);
    if (!may_truncate(file)) return read_status();
    const auto bytes = static_cast<off_t>(random_.magnitude(14) - 1);
    return {"truncate " + file + " " + to_string(bytes),
            [=] { return outcome(truncate(file.c_str(), bytes)); }};
  }

  Step make_folder() {
    const std::string name = path(Want::kNoFolder);
    const mode_t mode = random_.one_in(4) ? random_.pick(kModes) : random_.pick(kOpenFolderModes);
    return {"mkdir " + name + " " + octal(mode),
            [=] { return outcome(mkdir(name.c_str(), mode)); }};
  }

  Step make_node() {
    const std::string name = path(Want::kNothing);
    const mode_t type = random_.pick({S_IFIFO, S_IFSOCK, S_IFCHR});
    const mode_t mode = type | random_.pick(kModes);
    const dev_t null_device = makedev(1, 3);
    return {"mknod " + name + " " + octal(mode),
            [=] { return outcome(mknod(name.c_str(), mode, null_device)); }};
  }

  Step make_symlink() {
    const std::string name = path(Want::kNothing);
    const std::string target =
        random_.one_in(4) ? random_.pick(kFolderNames) : random_.pick(kFileNames);
    return {"symlink " + name + " " + target,
            [=] { return outcome(symlink(target.c_str(), name.c_str())); }};
  }

  Step make_link() {
    const std::string from = path(Want::kFile);
    const std::string to = path(Want::kNothing);
    return {"link " + from + " " + to, [=] { return outcome(link(from.c_str(), to.c_str())); }};
  }

  Step remove_file() {
    const std::string name = path(Want::kAnything);
    return {"unlink " + name, [=] { return outcome(unlink(name.c_str())); }};
  }

  Step remove_folder() {
    const std::string name = path(Want::kDirectory);
    return {"rmdir " + name, [=] { return outcome(rmdir(name.c_str())); }};
  }

  Step move() {
    const bool folder = random_.one_in(4);
    const std::string from = path(folder ? Want::kDirectory : Want::kFile);
    const std::string to = path(folder ? random_.pick({Want::kNoFolder, Want::kDirectory})
                                       : random_.pick({Want::kNothing, Want::kFile}));
    return {"rename " + from + " " + to, [=] { return outcome(rename(from.c_str(), to.c_str())); }};
  }

  Step change_mode() {
    const std::string name = path(Want::kAnything);
    const mode_t mode = random_.pick(kModes);
    return {"chmod " + name + " " + octal(mode),
            [=] { return outcome(chmod(name.c_str(), mode)); }};
  }

  Step change_owner() {
    const std::string name = path(Want::kAnything);
    const uid_t uid = random_.pick(kOwners);
    const gid_t gid = random_.pick(kGroups);
    return {"chown " + name + " " + to_string(uid) + ":" + to_string(gid),
            [=] { return outcome(lchown(name.c_str(), uid, gid)); }};
  }

  Step change_times() {
    const std::string name = path(Want::kAnything);
    timespec time{static_cast<time_t>(random_.below(lab::kLatestGivenTime)),
                  static_cast<long>(random_.below(1'000'000'000))};
    if (random_.one_in(3)) time.tv_nsec = UTIME_NOW;
    return {"utimens " + name + (time.tv_nsec == UTIME_NOW ? " now" : " given"), [=] {
              const timespec both[] = {time, time};
              return outcome(utimensat(AT_FDCWD, name.c_str(), both, AT_SYMLINK_NOFOLLOW));
            }};
  }

  std::string any_acl() {
    const posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
    std::string acl(reinterpret_cast<const char*>(&header), sizeof header);
    const auto add = [&](uint16_t tag, uint32_t id = ACL_UNDEFINED_ID) {
      const posix_acl_xattr_entry entry{tag, random_.pick<uint16_t>({7, 7, 7, 6, 5, 4, 0}), id};
      acl.append(reinterpret_cast<const char*>(&entry), sizeof entry);
    };
    const bool extended = !random_.one_in(4);
    add(ACL_USER_OBJ);
    if (extended) add(ACL_USER, random_.pick(kUsers).uid);
    add(ACL_GROUP_OBJ);
    if (extended) add(ACL_GROUP, kTeam);
    if (extended) add(ACL_MASK);
    add(ACL_OTHER);
    return acl;
  }

  Step change_acl() {
    const char* const attribute = random_.pick({lab::kAccessAcl, lab::kDefaultAcl});
    const std::string name =
        path(attribute == lab::kAccessAcl ? Want::kAnything : Want::kDirectory);
    if (random_.one_in(4)) {
      return {"remove " + name + " " + attribute,
              [=] { return outcome(lremovexattr(name.c_str(), attribute)); }};
    }
    const std::string acl = any_acl();
    return {"set " + name + " " + attribute,
            [=] { return outcome(lsetxattr(name.c_str(), attribute, acl.data(), acl.size(), 0)); }};
  }

  Step read_acl() {
    const char* const attribute = random_.pick({lab::kAccessAcl, lab::kDefaultAcl});
    const std::string name = path(Want::kAnything);
    return {"get " + name + " " + attribute, [=] { return lab::describe_acl(name, attribute); }};
  }

  Step ask_for_access() {
    const std::string name = path(Want::kAnything);
    const int wanted = random_.pick({R_OK, W_OK, X_OK});
    return {"access " + name + " " + to_string(wanted),
            [=] { return outcome(faccessat(AT_FDCWD, name.c_str(), wanted, AT_EACCESS)); }};
  }

  Step look(const char* verb, Want want, std::string (*describe)(const std::string&)) {
    const std::string name = path(want);
    return {verb + (" " + name), [=] { return describe(name); }};
  }
  Step read_file() { return look("read", Want::kFile, lab::describe_contents); }
  Step read_status() { return look("stat", Want::kAnything, lab::describe_status); }
  Step read_link() { return look("readlink", Want::kSymlink, lab::describe_target); }
  Step list() { return look("list", Want::kDirectory, lab::describe_listing); }

  const std::string server_folder_;
  lab::Random random_;
};

std::string run_as(const lab::User& user, const Step& step) {
  const lab::ActingAs acting(user);
  return step.run();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: random-operations FOLDER SERVER_FOLDER SEED STEPS\n", stderr);
    return 2;
  }
  lab::require(chdir(argv[1]) == 0, argv[1], "cannot enter");
  umask(0);
  Chooser chooser(argv[2], std::stoull(argv[3]));
  for (size_t number = 0; number < std::stoull(argv[4]); ++number) {
    const lab::User& user = chooser.user();
    const Step step = chooser.step();
    std::printf("%zu as %u: %s -> %s\n", number, user.uid, step.description.c_str(),
                run_as(user, step).c_str());
  }
  lab::print_tree("mount", ".");
  lab::print_tree("disk", argv[2]);
  return 0;
}
