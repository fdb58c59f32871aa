#include "nfs/local/handles/catalog.h"

#include <strings.h>

#include <algorithm>

#include "nfs/local/handles/handle_format.h"

namespace nfs::local {
namespace {

constexpr size_t kMaxCatalogDepth = 4096;
// So that one catalog's long job does not keep the others from their shared memory.
constexpr size_t kEntriesAtOnce = 1024;
constexpr size_t kMostPinned = 4096;
constexpr auto kWaitForUse = std::chrono::minutes(10);

// Names have no NUL, and the server stays in the C locale.
int compare_spelling(std::string_view left, std::string_view right) {
  const size_t common = std::min(left.size(), right.size());
  const int order = common == 0 ? 0 : ::strncasecmp(&left[0], &right[0], common);
  return order != 0 ? order : static_cast<int>(left.size()) - static_cast<int>(right.size());
}

// Takes "/NAME" from the end of `path`.
bool take_last_name(std::string_view& path, std::string_view name) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || compare_spelling(path.substr(slash + 1), name) != 0) {
    return false;
  }
  path = path.substr(0, slash);
  return true;
}

// A reload opens each export anew while the old one is still served.
struct OpenCatalogs {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Catalog>> by_path;
  std::map<std::shared_ptr<Catalog>, io::Clock::time_point> kept_until;
};

// Never destroyed, since a thread may still be opening an export when the process ends.
OpenCatalogs& open_catalogs() {
  static auto* const catalogs = new OpenCatalogs;
  return *catalogs;
}

}  // namespace

bool Catalog::ByName::operator()(const EntryName& left, const EntryName& right) const {
  if (left.parent != right.parent) return left.parent < right.parent;
  const int order = compare_spelling(left.name, right.name);
  return order != 0 ? order < 0 : left.name < right.name;
}

// With three nodes and the allocator's headers. A short name lies within the string.
size_t Catalog::Entry::bytes() const {
  constexpr size_t kNodeBytes = sizeof(Entry) + 16 + 80 + 2 * 64;
  constexpr size_t kHeapStringBytes = 24;
  const bool is_short = name.capacity() <= std::string().capacity();
  return kNodeBytes + (is_short ? 0 : name.capacity() + kHeapStringBytes);
}

io::Result<std::shared_ptr<Catalog>> Catalog::open(const std::string& path, const HandleKey& key,
                                                   uint64_t source, const fs::Handle& root,
                                                   Memory& memory) {
  std::shared_ptr<Catalog> catalog(new Catalog(CatalogFile(path, key, source, root), memory));
  catalog->root_id_ = claimed_inode(root);
  if (path.empty()) {
    catalog->file_.abandon();
    return catalog;
  }
  OpenCatalogs& all = open_catalogs();
  const std::lock_guard one_at_a_time(all.mutex);
  std::erase_if(all.by_path, [](const auto& open) { return open.second.expired(); });
  std::shared_ptr<Catalog> earlier = all.by_path[path].lock();
  if (earlier && earlier->file_.source() == source) {
    const std::lock_guard lock(earlier->file_mutex_);
    if (earlier->file_.was_deleted()) earlier->rewrite();
    return earlier;
  }

  const auto loaded = catalog->file_.load([&](CatalogRecord record) {
    // Use is not recorded as it happens, and a directory is needed for all that is below it.
    record.in_use = record.in_use || record.marks.type == fs::FileType::kDirectory;
    const std::lock_guard lock(memory.mutex_);
    catalog->apply(record);
    memory.make_room();
  });
  if (!loaded) return loaded.error();
  if (earlier) {
    const std::lock_guard lock(earlier->file_mutex_);
    earlier->file_.abandon();
    all.kept_until.erase(earlier);
  }
  catalog->root_id_ = claimed_inode(catalog->root());
  catalog->rewrite();
  all.by_path[path] = catalog;
  return catalog;
}

void Catalog::keep_until_used(std::shared_ptr<Catalog> catalog) {
  OpenCatalogs& all = open_catalogs();
  const std::lock_guard lock(all.mutex);
  const io::Clock::time_point now = io::Clock::now();
  std::erase_if(all.kept_until, [now](const auto& kept) { return kept.second < now; });
  if (!catalog->was_used_) all.kept_until[std::move(catalog)] = now + kWaitForUse;
}

std::shared_ptr<Catalog::NameMutexes> Catalog::name_mutexes(uint64_t mount_id) {
  const std::lock_guard lock(memory_.mutex_);
  std::erase_if(name_mutexes_, [](const auto& known) { return known.second.expired(); });
  std::shared_ptr<NameMutexes> mutexes = name_mutexes_[mount_id].lock();
  if (!mutexes) name_mutexes_[mount_id] = mutexes = std::make_shared<NameMutexes>();
  return mutexes;
}

Catalog::~Catalog() {
  const std::lock_guard lock(memory_.mutex_);
  for (const auto& [where, entry] : entries_) memory_.order_.remove(*entry);
}

Catalog::Entry* Catalog::find(const EntryName& where) {
  const auto found = entries_.find(where);
  return found == entries_.end() ? nullptr : found->second.get();
}

Catalog::Entry* Catalog::with_id(uint64_t id) {
  const auto found = by_id_.lower_bound({id, nullptr});
  return found == by_id_.end() || found->first != id ? nullptr : found->second;
}

Catalog::Entry* Catalog::apply(const CatalogRecord& record) {
  auto entry = std::make_unique<Entry>();
  entry->owner = this;
  entry->parent = record.where.parent;
  entry->name = std::string(record.where.name);
  entry->file = {record.id, record.marks};
  entry->in_use = record.in_use;
  if (Entry* old = find(entry->where())) {
    entry->file.had_other_names = old->file.id == record.id && old->file.had_other_names;
    erase(*old);
  }
  if (record.id == 0) return nullptr;
  if (Entry* link = with_id(record.id)) {
    link->file.had_other_names = entry->file.had_other_names = true;
  }
  Entry& added = *entry;
  entries_.emplace(added.where(), std::move(entry));
  by_id_.emplace(record.id, &added);
  if (record.marks.inode != 0) by_inode_.emplace(record.marks.inode, &added);
  memory_.order_.add(added);
  return &added;
}

void Catalog::erase(Entry& entry) {
  memory_.order_.remove(entry);
  by_id_.erase({entry.file.id, &entry});
  by_inode_.erase({entry.file.marks.inode, &entry});
  entries_.erase(entries_.find(entry.where()));
}

std::optional<Catalog::File> Catalog::at(const EntryName& where) {
  const std::lock_guard lock(memory_.mutex_);
  Entry* entry = find(where);
  if (entry == nullptr) return std::nullopt;
  memory_.order_.refresh(*entry);
  return entry->file;
}

std::optional<uint64_t> Catalog::parent_of(uint64_t id) {
  const std::lock_guard lock(memory_.mutex_);
  const Entry* entry = with_id(id);
  return entry == nullptr ? std::nullopt : std::optional(entry->parent);
}

// Going upwards leaves a directory younger than all that was used below it.
std::optional<std::vector<Catalog::Step>> Catalog::way_to(uint64_t id) {
  const std::lock_guard lock(memory_.mutex_);
  for (auto name = by_id_.lower_bound({id, nullptr}); name != by_id_.end() && name->first == id;
       ++name) {
    std::vector<Step> way;
    for (Entry* entry = name->second; entry != nullptr && way.size() < kMaxCatalogDepth;
         entry = with_id(entry->parent)) {
      memory_.order_.use(*entry);
      way.push_back({entry->parent, entry->name, entry->file});
      if (entry->parent != root_id_) continue;
      std::reverse(way.begin(), way.end());
      return way;
    }
  }
  return std::nullopt;
}

std::optional<Catalog::File> Catalog::reached_by(uint64_t id, std::string_view path) {
  const std::lock_guard lock(memory_.mutex_);
  for (auto name = by_id_.lower_bound({id, nullptr}); name != by_id_.end() && name->first == id;
       ++name) {
    std::string_view rest = path;
    for (Entry* entry = name->second; entry != nullptr && take_last_name(rest, entry->name);
         entry = with_id(entry->parent)) {
      memory_.order_.use(*entry);
      if (entry->parent == root_id_ && rest.empty()) return name->second->file;
    }
  }
  return std::nullopt;
}

std::vector<uint64_t> Catalog::ids_with_inode(uint64_t inode) {
  constexpr size_t kMostIds = 4;
  std::vector<uint64_t> ids;
  const std::lock_guard lock(memory_.mutex_);
  for (auto next = by_inode_.lower_bound({inode, nullptr});
       next != by_inode_.end() && next->first == inode && ids.size() < kMostIds; ++next) {
    ids.push_back(next->second->file.id);
  }
  return ids;
}

std::vector<std::string> Catalog::other_spellings(const EntryName& where) {
  // Capitals come first among a name's spellings.
  std::string first(where.name);
  for (char& letter : first) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  std::vector<std::string> names;
  const std::lock_guard lock(memory_.mutex_);
  for (auto next = entries_.lower_bound({where.parent, first}); next != entries_.end(); ++next) {
    const EntryName& other = next->first;
    if (other.parent != where.parent || compare_spelling(other.name, where.name) != 0) break;
    if (other.name != where.name) names.emplace_back(other.name);
  }
  return names;
}

void Catalog::pin(uint64_t id) {
  const std::lock_guard lock(memory_.mutex_);
  if (pinned_.size() < kMostPinned) pinned_.insert(id);
}

void Catalog::doubt(const EntryName& where) {
  {
    const std::lock_guard changing(file_mutex_);
    store(file_.encode({where}));
  }
  sync();
}

void Catalog::confirm(const EntryName& where) {
  if (const auto file = at(where)) put(where, file->id, file->marks);
}

void Catalog::put(const EntryName& where, uint64_t id, const FileMarks& marks) {
  const std::lock_guard changing(file_mutex_);
  CatalogRecord record{where, id, marks};
  {
    const std::lock_guard lock(memory_.mutex_);
    const Entry* old = find(where);
    if (old == nullptr && id == 0) return;
    record.in_use = old != nullptr && old->file.id == id && old->in_use;
    apply(record);
    memory_.make_room();
  }
  store(file_.encode(record));
}

void Catalog::drop(const EntryName& where) { put(where, 0, {}); }

void Catalog::move(const EntryName& from, const EntryName& to, const FileMarks& marks) {
  const std::lock_guard changing(file_mutex_);
  CatalogRecord record{to, 0, marks, true};
  {
    const std::lock_guard lock(memory_.mutex_);
    File moved;
    if (Entry* old = find(from)) {
      moved = old->file;
      erase(*old);
    }
    record.id = moved.id;
    Entry* entry = apply(record);
    if (entry != nullptr && moved.had_other_names) entry->file.had_other_names = true;
    memory_.make_room();
  }
  store(file_.encode({from}) + file_.encode(record));
}

void Catalog::forget_inodes_below(uint64_t directory) {
  const std::lock_guard changing(file_mutex_);
  std::set<uint64_t> entered{directory};
  std::vector<std::pair<uint64_t, std::string>> to_read{{directory, ""}};
  while (!to_read.empty()) {
    const auto [parent, after] = std::move(to_read.back());
    to_read.pop_back();
    std::string records;
    std::unique_lock lock(memory_.mutex_);
    size_t count = 0;
    for (auto next = entries_.upper_bound({parent, after});
         next != entries_.end() && next->first.parent == parent; ++next) {
      Entry& entry = *next->second;
      if (entry.file.marks.type == fs::FileType::kDirectory &&
          entered.insert(entry.file.id).second) {
        to_read.emplace_back(entry.file.id, "");
      }
      if (entry.file.marks.inode != 0) {
        by_inode_.erase({std::exchange(entry.file.marks.inode, 0), &entry});
        records += file_.encode(entry.record());
      }
      if (++count < kEntriesAtOnce) continue;
      to_read.emplace_back(entry.parent, entry.name);
      break;
    }
    lock.unlock();
    store(records);
  }
}

void Catalog::store(std::string_view records) {
  file_.append(records);
  ++changes_;
}

void Catalog::sync() {
  std::unique_lock lock(file_mutex_);
  const std::shared_ptr<const io::Fd> fd = file_.descriptor();
  const uint64_t changes = changes_;
  if (!fd || synced_changes_ == changes) return;
  lock.unlock();
  const int code = ::fdatasync(fd->get()) == 0 ? 0 : errno;
  lock.lock();
  if (code != 0 && fd == file_.descriptor()) file_.give_up(io::describe_errno(code));
  synced_changes_ = std::max(synced_changes_, changes);
}

void Catalog::tidy() {
  if (!was_used_) {
    OpenCatalogs& all = open_catalogs();
    // Another catalog may be loading.
    if (const std::unique_lock lock(all.mutex, std::try_to_lock); lock) {
      std::erase_if(all.kept_until, [this](const auto& kept) { return kept.first.get() == this; });
      was_used_ = true;
    }
  }
  const std::unique_lock lock(file_mutex_, std::try_to_lock);
  if (lock && file_.wants_rewrite()) rewrite();
}

void Catalog::rewrite() {
  Step last;
  file_.rewrite([&] {
    std::string records;
    const std::lock_guard lock(memory_.mutex_);
    const Entry* entry = nullptr;
    auto next = entries_.upper_bound(last.where());
    for (size_t count = 0; next != entries_.end() && count < kEntriesAtOnce; ++next, ++count) {
      entry = next->second.get();
      records += file_.encode(entry->record());
    }
    if (entry != nullptr) last = {entry->parent, entry->name};
    return records;
  });
}

// Never destroyed, since a thread may still be in a call when the process ends.
Catalog::Memory& Catalog::Memory::of_process() {
  static auto* const memory = new Memory(kProcessBytes);
  return *memory;
}

size_t Catalog::Memory::used_bytes() {
  const std::lock_guard lock(mutex_);
  return order_.used_bytes();
}

// The file is not told. What it says of a forgotten name stays true, since a client's call notes a
// name again before it changes it.
void Catalog::Memory::make_room() {
  size_t spared = 0;
  while (Entry* const oldest = order_.next_to_go()) {
    if (oldest->owner->pinned_.contains(oldest->file.id) && ++spared <= kMostPinned) {
      order_.use(*oldest);
    } else {
      oldest->owner->erase(*oldest);
    }
  }
}

}  // namespace nfs::local
