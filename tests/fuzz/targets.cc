#include "tests/fuzz/targets.h"

#include <sys/socket.h>

#include "nfs/proxy/call_plan.h"
#include "nfs/proxy/read_cache/read_messages.h"
#include "nfs/proxy/reply_reader.h"
#include "nfs/proxy/screening.h"
#include "nfs/v3/acl/protocol.h"
#include "nfs/v3/arguments.h"
#include "nfs/v3/mount/program.h"
#include "nfs/v3/nlm/protocol.h"
#include "nfs/v3/rquota/protocol.h"
#include "rpc/rdma/wire.h"
#include "rpc/tcp/records.h"
#include "server/conf/load.h"
#include "tests/fuzz/compound.h"
#include "tests/fuzz/gss.h"
#include "tests/fuzz/support.h"

namespace fuzz {
namespace {

bool lies_within(rpc::Bytes part, rpc::Bytes whole) {
  return part.empty() ||
         (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size());
}

bool run_transport_header(rpc::Bytes input) {
  using namespace rpc::rdma;
  const PrivateData sizes = PrivateData::decode(input);
  require(sizes.send_bytes >= 1024 && sizes.receive_bytes >= 1024,
          "inline sizes are 1 KiB or more");

  TransportHeader header;
  if (decode_header(input, header) != HeaderCheck::kValid) return false;
  require(header.segments.size() <= kMaxSegments, "segments are bounded");
  require(header.read_bytes() <= rpc::kMaxMessageBytes, "read chunks are bounded");
  require(lies_within(header.inline_message, input), "the message is part of the input");
  const size_t stream = header.call_chunk ? header.call_chunk->bytes : header.inline_message.size();
  size_t previous = 0;
  for (const Chunk& chunk : header.read_chunks) {
    require(chunk.position >= previous && chunk.position <= stream, "read chunks are in order");
    previous = chunk.position;
    size_t bytes = 0;
    for (const Segment& segment : header.segments_of(chunk)) bytes += segment.bytes;
    require(bytes == chunk.bytes, "a chunk is as long as its segments");
  }
  rpc::XdrWriter echo;
  encode_header(echo, header, 1, Placement::kInline);
  require(echo.size() == header.reply_header_bytes(), "the reply header's size is foreseen");
  return true;
}

std::vector<std::string> transport_header_seeds() {
  const std::string call = call_header({100003, 3, 7});
  return {words({7, 1, 128, 0, 0, 0, 0}) + call,
          words({7, 1, 128, 0, 1, 40, 9, 4096, 0, 64, 1, 40, 9, 905, 0, 8192, 0, 0, 0}) + call,
          words({7, 1, 128, 0, 0, 1, 2, 9, 4096, 0, 0, 8, 4, 0, 0, 0, 1, 1, 9, 512, 0, 0}) + call,
          words({7, 1, 128, 1, 1, 0, 9, 200, 0, 0, 1, 120, 9, 3000, 0, 0, 0, 0, 0, 0xf6ab0e18})};
}

io::Task<bool> read_calls(io::Socket& socket, size_t input_bytes) {
  constexpr size_t kLimit = 6000;
  rpc::tcp::RecordReader reader(socket, kLimit, io::kForever);
  std::vector<std::byte> record(kLimit + 1);
  size_t total = 0;
  bool any_decoded = false;
  while (true) {
    const auto started = co_await reader.next_record();
    if (!started) co_return any_decoded;
    const auto got = co_await reader.read(record);
    if (!got) co_return any_decoded;
    total += 4 + *got;
    require(reader.at_record_end() && total <= input_bytes, "a record is whole, and not invented");

    const rpc::Bytes message = rpc::Bytes(record).first(*got);
    rpc::XdrReader as_reply(message);
    rpc::decode_reply(as_reply);
    rpc::CallHeader header;
    if (rpc::direction_of(message) == rpc::Direction::kCall &&
        rpc::decode_call(message, header) == rpc::Status::kSuccess) {
      require(header.size <= message.size(), "the arguments start inside the message");
      any_decoded = true;
    }
  }
}

// A socket that gives `input`, and then its end.
io::Fd socket_with(rpc::Bytes input) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "a socket pair");
  const io::Fd writer(ends[1]);
  require(write(writer.get(), input.data(), input.size()) >= 0, "the input is written");
  return io::Fd(ends[0]);
}

bool run_records(rpc::Bytes input) {
  io::Loop& loop = the_loop();
  io::Socket socket(socket_with(input));
  return loop.block_on(read_calls(socket, input.size()));
}

std::vector<std::string> record_seeds() {
  const std::string call = call_header({100003, 3, 1});
  const auto size = static_cast<uint32_t>(call.size());
  constexpr uint32_t kLast = 0x80000000;
  return {words({kLast | size}) + call + words({kLast | 24, 7, 1, 0, 0, 0, 0}),
          words({size}) + call + words({3000}) + std::string(3000, 'x') + words({kLast})};
}

void check_name(const nfs::v3::NameInDirectory& where, rpc::Bytes input) {
  require(
      where.name.size() <= nfs::v3::kMaxTextBytes && lies_within(rpc::as_bytes(where.name), input),
      "a name is a bounded part of the input");
}

using Decoder = void (*)(rpc::XdrReader&, rpc::Bytes);

template <auto Decode>
void only_decode(rpc::XdrReader& in, rpc::Bytes /*input*/) {
  Decode(in);
}

template <auto Decode>
void decode_named(rpc::XdrReader& in, rpc::Bytes input) {
  check_name(Decode(in).where, input);
}

constexpr Decoder kDecoders[] = {
    only_decode<nfs::v3::decode_handle>,
    only_decode<nfs::v3::decode_name_in_directory>,
    only_decode<nfs::v3::decode_setattr>,
    only_decode<nfs::v3::decode_access>,
    only_decode<nfs::v3::decode_range>,
    only_decode<nfs::v3::decode_rename>,
    only_decode<nfs::v3::decode_readdir>,
    only_decode<nfs::v3::decode_readdirplus>,
    only_decode<nfs::v3::acl::decode_getacl>,
    only_decode<nfs::v3::mount::decode_path>,
    decode_named<nfs::v3::decode_create>,
    decode_named<nfs::v3::decode_mkdir>,
    decode_named<nfs::v3::decode_symlink>,
    decode_named<nfs::v3::decode_mknod>,
    decode_named<nfs::v3::decode_link>,
    [](rpc::XdrReader& in, rpc::Bytes input) {
      require(lies_within(nfs::v3::decode_write(in).data, input), "data is part of the input");
    },
    [](rpc::XdrReader& in, rpc::Bytes) {
      const auto lists = nfs::v3::acl::decode_setacl(in);
      require(std::max(lists.access.size(), lists.defaults.size()) <= nfs::v3::acl::kMaxEntries,
              "access lists are bounded");
    },
    [](rpc::XdrReader& in, rpc::Bytes) {
      nfs::v3::nlm::decode_request(in, static_cast<nfs::v3::nlm::Operation>(1 + in.u32_up_to(3)));
    },
    [](rpc::XdrReader& in, rpc::Bytes) {
      nfs::v3::nlm::decode_request(in, nfs::v3::nlm::Operation::kUnmonitoredLock);
    },
    [](rpc::XdrReader& in, rpc::Bytes) {
      const auto share = nfs::v3::nlm::decode_share(in);
      require(std::max(share.access, share.deny) <= nfs::fs::DataAccess::kReadWrite,
              "a share's modes are known ones");
    },
    only_decode<nfs::v3::nlm::skip_free_all>,
    only_decode<nfs::v3::nlm::decode_reboot_notice>,
    [](rpc::XdrReader& in, rpc::Bytes input) {
      const auto asked = nfs::v3::rquota::decode_get(in, input.size() / 4 % 2 == 0 ? 1 : 2);
      require(lies_within(rpc::as_bytes(asked.path), input) &&
                  asked.owner.kind <= nfs::fs::QuotaKind::kProject,
              "a quota's path is part of the input, and its kind is a known one");
    },
};

// The first word chooses the procedure.
bool run_arguments(rpc::Bytes input) {
  rpc::XdrReader in(input);
  kDecoders[in.u32() % std::size(kDecoders)](in, input);
  return in.ok();
}

std::vector<std::string> argument_seeds() {
  std::vector<std::string> seeds;
  for (uint32_t decoder = 0; decoder < std::size(kDecoders); ++decoder) {
    for (const std::string& start : {words({8, 1, 2}), words({8, 1, 2, 4, 0x6e616d65})}) {
      seeds.push_back(words({decoder}) + start + std::string(64, '\0'));
    }
  }
  return seeds;
}

// As the proxy reads it: from a socket, in two fragments, into the pool. `choices` gives the shape,
// the cut, and the size of the buffer that was foreseen.
void read_as_the_proxy(uint32_t choices, rpc::Bytes reply) {
  using namespace nfs::proxy;
  io::Loop& loop = the_loop();
  static const std::unique_ptr<rdmapool::Pool> pool =
      *rdmapool::Pool::create({.max_size = 8 << 20});
  static const std::unique_ptr<rpc::Memory> memory = *rpc::Memory::create(*pool);
  static rpc::ReplyCache reply_cache;
  rpc::Endpoint endpoint(*memory, reply_cache, {});
  const auto client = std::make_shared<SilentClient>(endpoint);

  const auto size = static_cast<uint32_t>(reply.size());
  const uint32_t cut = std::min(choices >> 8 & 0xfff, size);
  const std::string_view text = rpc::as_text(reply);
  const std::string record = words({cut}) + std::string(text.substr(0, cut)) +
                             words({0x80000000 | (size - cut)}) + std::string(text.substr(cut));
  io::Socket socket(socket_with(rpc::as_bytes(record)));
  Counters counters;
  ReplyReader reader(socket, io::kForever, counters);
  if (loop.block_on(reader.next())) {
    rpc::Call call;
    call.begin(client);
    if (const size_t foreseen_bytes = choices >> 20; foreseen_bytes > 0) {
      require(call.try_reserve(foreseen_bytes), "an empty pool has room");
      call.room.write_chunk_bytes = {foreseen_bytes};
    }
    const auto status =
        loop.block_on(reader.read_reply(call, static_cast<ReplyShape>(choices % 5)));
    require(status.ok(), "a whole record is read to its end");
    if (*status == rpc::Status::kSuccess) {
      const std::vector<std::byte> sent = call.reply.message().flatten();
      require(sent.size() <= reply.size() + 3, "a reply does not grow beyond its padding");
      for (size_t i = 0; i < sent.size(); ++i) {
        require(sent[i] == std::byte{0} || (i < reply.size() && sent[i] == reply[i]),
                "each byte is the upstream's, or padding");
      }
    }
    call.reset();
  }
  client->close("the input is over");
  require(memory->stats().leased_bytes == 0, "every buffer is returned");
}

// The first word chooses the shape; the rest is tried both as a reply and as a call.
bool run_upstream_reply(rpc::Bytes input) {
  using namespace nfs::proxy;
  if (input.size() < 4) return false;
  ReplyScanner scanner(static_cast<ReplyShape>(rpc::load_u32(input.data()) % 4));
  rpc::Bytes rest = input.subspan(4);

  read_as_the_proxy(rpc::load_u32(input.data()), rest);

  rpc::CallHeader header;
  if (rpc::decode_call(rest, header) == rpc::Status::kSuccess) plan_call(header, rest);
  rpc::XdrWriter whole;
  whole.fixed(rest);
  for (const ReplyShape shape : {ReplyShape::kSmall, ReplyShape::kCompound}) {
    limit_transfer_sizes(whole, shape);
    withhold_write_access(whole, shape);
  }
  require(whole.size() == rpc::padded(rest.size()), "edits leave a reply's size as it is");
  if (const auto cut = ScreenedCompound::of(rest, {.changes = true})) cut->complete(whole);
  if (auto read = ReadCall::of({nfs::kNfsProgram, 4, kCompoundProcedure}, rest)) {
    require(read->ask_for(1).size() > rest.size(), "a READ also asks for the version");
    read->restore(whole);
  }

  std::vector<std::byte> stream;
  bool found_data = false;
  for (size_t steps = 0;; ++steps) {
    require(steps <= input.size(), "the scanner makes progress");
    const ReplyScanner::Step step = scanner.next(stream);
    const bool is_data = step.kind == ReplyScanner::Step::Kind::kData;
    const size_t bytes = is_data ? rpc::padded(step.bytes) : step.bytes;
    if (step.kind == ReplyScanner::Step::Kind::kDone || bytes > rest.size()) return found_data;
    if (is_data) {
      require(rpc::load_u32(&stream[stream.size() - 4]) == step.bytes, "data follows its length");
      found_data = true;
    } else {
      stream.insert(stream.end(), rest.data(), rest.data() + bytes);
    }
    rest = rest.subspan(bytes);
  }
}

std::vector<std::string> upstream_reply_seeds() {
  const std::string success = words({7, 1, 0, 0, 0, 0});
  return {words({1}) + success + words({0, 1}) + std::string(84, '\0') + words({3, 1, 3, 0}),
          words({2}) + success + words({0, 0, 4, 0}),
          words({3}) + success + words({0, 0, 4, 53, 0}) + std::string(36, '\0') +
              words({22, 0, 25, 0, 1, 5, 0, 0, 9, 0, 1, 0, 4, 0}),
          words({0}) + call_header({100003, 4, 1}) +
              words({0, 1, 2, 22, 4, 0, 25, 0, 0, 0, 0, 0, 0, 99})};
}

bool run_conf(rpc::Bytes input) {
  const auto resolve = [](std::string_view) -> io::Result<std::vector<io::Address>> {
    return std::vector{*io::Address::parse("192.0.2.9")};
  };
  const std::string text(rpc::as_text(input));
  server::conf::Source source{"fuzz.conf"};
  // What follows the first form feed is the exports file.
  const size_t split = std::min(text.find('\f'), text.size());
  source.read_exports = [&](const std::string&) {
    return std::vector<server::conf::NamedText>{{"fuzz.conf.exports", text.substr(split)}};
  };
  const server::conf::Loaded loaded = server::conf::parse(text.substr(0, split), source, resolve);
  for (const std::string& error : loaded.errors) {
    require(error.starts_with("fuzz.conf"), "an error names the file");
  }
  return loaded.errors.empty();
}

std::vector<std::string> conf_seeds() {
  return {
      "[server]\nlisten = 192.0.2.1, ::1\nrdma = auto ; comment\ntcp_port = 2049\nworkers = 2\n"
      "[pool]\nstrategy = fit\nregion_size = 1M\nmax_size = 1.5G\ntrim_delay = 1s\n"
      "[rdma]\ncredits = 64\ninline_size = 4K\n[export /data]\npath = \"/\"\n"
      "clients = 192.0.2.0/24 198.51.100.0/255.255.255.0 host.example *\nread_only = yes\n",
      "\xef\xbb\xbf[Upstream]\r\naddress = [2001:db8::1]:2049\r\nMount-Port\t= auto # x\r\n"
      "squash = all\r\nanon_uid = 7",
      "[server]\nexports_file = /e\n\f/srv -sync,fsid=0 *.example(rw,sec=krb5:sys) @lab(ro) \\\n"
      " 192.0.2.0/24(anonuid=-2,mp=/srv)\n\"/srv/a b\\040c\" host.example(xprtsec=tls) # x\n"};
}

constexpr Target kTargets[] = {
    {"transport-header", run_transport_header, transport_header_seeds},
    {"records", run_records, record_seeds},
    {"arguments", run_arguments, argument_seeds},
    {"compound", run_compound, compound_seeds},
    {"upstream-reply", run_upstream_reply, upstream_reply_seeds},
    {"gss", run_gss, gss_seeds},
    {"conf", run_conf, conf_seeds},
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace fuzz
