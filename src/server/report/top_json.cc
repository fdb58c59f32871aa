#include "server/report/top_json.h"

#include "server/report/json.h"

namespace server::report {
namespace {

using stats::Sample;

// Each of these lists a type's members once, for writing and for reading.
void list_members(auto& field, auto& load, const rpc::Load* /*type*/) {
  field("calls", load.calls);
  field("errors", load.errors);
  field("received_bytes", load.received_bytes);
  field("sent_bytes", load.sent_bytes);
  field("total_nanoseconds", load.total_nanoseconds);
}

void list_members(auto& field, auto& subject, const stats::Subject* /*type*/) {
  field("name", subject.name);
  field("client", subject.client);
  field("uid", subject.uid);
  field("user", subject.user);
  field("export", subject.export_name);
  field("upstream", subject.upstream);
  field("path", subject.place.path);
  field("inode", subject.place.inode);
  field("handle", subject.handle);
}

void list_members(auto& field, auto& row, const stats::SampleRow* /*type*/) {
  list_members(field, row.subject, &row.subject);
  list_members(field, row.load, &row.load);
  field("rest", row.is_rest);
}

void list_members(auto& field, auto& call, const stats::SlowCall* /*type*/) {
  field("seconds", call.seconds);
  field("operation", call.operation);
  list_members(field, call.subject, &call.subject);
}

void list_members(auto& field, auto& pool, const Sample::Pool* /*type*/) {
  field("in_use_bytes", pool.in_use_bytes);
  field("registered_bytes", pool.registered_bytes);
  field("max_size_bytes", pool.max_size_bytes);
  field("waits", pool.waits);
}

void list_members(auto& field, auto& cache, const Sample::Cache* /*type*/) {
  field("used_bytes", cache.used_bytes);
  field("size_bytes", cache.size_bytes);
  field("hits", cache.hits);
  field("misses", cache.misses);
  field("saved_bytes", cache.saved_bytes);
}

void list_members(auto& field, auto& sample, const Sample* /*type*/) {
  field("seconds", sample.seconds);
  field("uptime_seconds", sample.uptime_seconds);
  field("connections", sample.connections);
  field("total", sample.total);
  field("clients", sample.clients);
  field("exports", sample.exports);
  field("users", sample.users);
  field("files", sample.files);
  field("calls_in_flight", sample.calls_in_flight);
  field("slowest_calls", sample.slowest_calls);
  field("stuck_exports", sample.stuck_exports);
  field("pool", sample.pool);
  field("cache", sample.cache);
}

template <class T>
constexpr bool kIsScalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

// What is empty, absent or false is left out, unless it is a list.
struct MemberWriter {
  template <class T>
  static Json write(const T& value) {
    if constexpr (kIsScalar<T>) {
      return value;
    } else {
      MemberWriter writer;
      list_members(writer, value, &value);
      return std::move(writer.object);
    }
  }

  template <class T>
  void operator()(const char* name, const T& value) {
    object[name] = write(value);
  }
  void operator()(const char* name, const std::string& text) {
    if (!text.empty()) object[name] = text;
  }
  void operator()(const char* name, bool flag) {
    if (flag) object[name] = true;
  }
  template <class T>
  void operator()(const char* name, const std::optional<T>& value) {
    if (value) object[name] = *value;
  }
  template <class T>
  void operator()(const char* name, const std::vector<T>& items) {
    Json& array = object[name] = Json::array();
    for (const T& item : items) array.push_back(write(item));
  }

  Json object = Json::object();
};

// A server of another version may lack a member, which then keeps its default.
struct MemberReader {
  template <class T>
  static void read(const Json& json, T& value) {
    if constexpr (kIsScalar<T>) {
      json.get_to(value);
    } else {
      MemberReader reader{json};
      list_members(reader, value, &value);
    }
  }
  template <class T>
  static void read(const Json& json, std::optional<T>& value) {
    read(json, value.emplace());
  }
  template <class T>
  static void read(const Json& json, std::vector<T>& items) {
    for (const Json& item : json) read(item, items.emplace_back());
  }

  void operator()(const char* name, auto& value) const {
    if (const auto found = object.find(name); found != object.end()) read(*found, value);
  }

  const Json& object;
};

}  // namespace

std::string top_answer(const Sample& sample) { return to_text(MemberWriter::write(sample)); }

std::string top_refusal(std::string_view reason) { return to_text({{"refusal", reason}}); }

io::Result<Sample> sample_from(std::string_view answer) {
  try {
    const Json json = Json::parse(answer);
    if (json.contains("refusal")) return io::Error(EBUSY, json.at("refusal").get<std::string>());
    Sample sample;
    MemberReader::read(json, sample);
    if (sample.seconds > 0) return sample;
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): the same error serves.
  }
  return io::Error::fixed(EBADMSG, "the server's answer is not a sample; restart the server");
}

std::string top_json_line(const Sample& sample) {
  return MemberWriter::write(sample).dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace server::report
