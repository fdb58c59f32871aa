// Reads, writes, maps and truncates one file at random, and compares every byte with a model.
//
//   data-exerciser FILE SERVER_FILE SEED STEPS
//
// SERVER_FILE is the same file on the server's disk.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "io/fd.h"
#include "tests/lab/programs/support.h"

namespace {

constexpr size_t kMaxFileBytes = 3 * lab::kMiB;
constexpr unsigned kLengthBits = 21;
constexpr size_t kPageBytes = 4096;

class Exerciser {
 public:
  Exerciser(std::string path, std::string server_path, uint64_t seed)
      : path_(std::move(path)), server_path_(std::move(server_path)), random_(seed) {
    open_file(O_CREAT | O_EXCL);
  }

  void step() {
    static constexpr void (Exerciser::* kSteps[])() = {
        &Exerciser::write_range, &Exerciser::write_range,  &Exerciser::write_mapped,
        &Exerciser::read_range,  &Exerciser::read_range,   &Exerciser::read_mapped,
        &Exerciser::resize,      &Exerciser::forget_cache, &Exerciser::forget_cache};
    ++step_;
    offset_ = random_.below(kMaxFileBytes);
    if (random_.one_in(4)) offset_ -= offset_ % kPageBytes;
    length_ = std::min(random_.magnitude(kLengthBits), kMaxFileBytes - offset_);
    (this->*random_.pick(kSteps))();
    if (random_.one_in(64)) compare_with_disk();
  }

  void compare_with_disk() {
    require(close(direct_.release()) == 0 && close(buffered_.release()) == 0, "cannot close");
    const io::Fd disk(open(server_path_.c_str(), O_RDONLY));
    require(disk && lab::read_to_end(disk.get()) == model_, "the server's disk differs");
    open_file(0);
  }

 private:
  void require(bool holds, const char* what) const {
    if (holds) return;
    lab::require(false,
                 "step " + std::to_string(step_) + ", " + std::to_string(length_) + " bytes at " +
                     std::to_string(offset_),
                 what);
  }

  void open_file(int flags) {
    buffered_ = io::Fd(open(path_.c_str(), O_RDWR | flags, 0644));
    direct_ = io::Fd(open(path_.c_str(), O_RDWR | O_DIRECT));
    require(buffered_ && direct_, "cannot open");
  }

  int either_descriptor() { return random_.one_in(3) ? direct_.get() : buffered_.get(); }

  std::string_view expected() const {
    return std::string_view(model_).substr(std::min(offset_, model_.size()), length_);
  }

  std::string_view change_model() {
    model_.resize(std::max(model_.size(), offset_ + length_));
    model_.replace(offset_, length_, random_.bytes(length_));
    return expected();
  }

  void set_size(size_t bytes) {
    require(ftruncate(buffered_.get(), static_cast<off_t>(bytes)) == 0, "cannot truncate");
    model_.resize(bytes);
  }

  template <class Use>
  void with_mapping(size_t bytes, Use use) {
    const size_t lead = offset_ % kPageBytes;
    void* const start = mmap(nullptr, lead + bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                             buffered_.get(), static_cast<off_t>(offset_ - lead));
    require(start != MAP_FAILED, "cannot map");
    use(static_cast<char*>(start) + lead);
    require(msync(start, lead + bytes, MS_SYNC) == 0, "cannot write the mapping back");
    munmap(start, lead + bytes);
  }

  void write_range() {
    const std::string_view data = change_model();
    require(pwrite(either_descriptor(), data.data(), length_, static_cast<off_t>(offset_)) ==
                static_cast<ssize_t>(length_),
            "short write");
  }

  void write_mapped() {
    if (offset_ + length_ > model_.size()) set_size(offset_ + length_);
    const std::string_view data = change_model();
    with_mapping(length_, [&](char* mapped) { data.copy(mapped, length_); });
  }

  void read_range() {
    std::string got(length_, '?');
    const ssize_t bytes =
        pread(either_descriptor(), got.data(), length_, static_cast<off_t>(offset_));
    require(bytes == static_cast<ssize_t>(expected().size()), "read a wrong length");
    require(got.starts_with(expected()), "read wrong bytes");
  }

  void read_mapped() {
    const std::string_view data = expected();
    if (data.empty()) return;
    with_mapping(data.size(), [&](const char* mapped) {
      require(std::string_view(mapped, data.size()) == data, "mapped wrong bytes");
    });
  }

  void resize() {
    set_size(offset_);
    struct stat status{};
    require(fstat(buffered_.get(), &status) == 0, "cannot stat");
    require(status.st_size == static_cast<off_t>(model_.size()), "wrong size");
  }

  // So that later reads are the server's word.
  void forget_cache() {
    require(fdatasync(buffered_.get()) == 0, "cannot sync");
    require(posix_fadvise(buffered_.get(), 0, 0, POSIX_FADV_DONTNEED) == 0, "cannot drop pages");
  }

  const std::string path_;
  const std::string server_path_;
  lab::Random random_;
  io::Fd buffered_;
  io::Fd direct_;
  std::string model_;
  size_t step_ = 0;
  size_t offset_ = 0;
  size_t length_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: data-exerciser FILE SERVER_FILE SEED STEPS\n", stderr);
    return 2;
  }
  Exerciser exerciser(argv[1], argv[2], std::stoull(argv[3]));
  for (size_t left = std::stoull(argv[4]); left > 0; --left) exerciser.step();
  exerciser.compare_with_disk();
  return 0;
}
