#include "rpc/gss/acceptor.h"

#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <krb5.h>

#include <algorithm>
#include <ctime>

namespace rpc::gss {
namespace {

// Releases what the library has put in `value`.
template <class T, auto release>
struct Held {
  Held() = default;
  Held(const Held&) = delete;
  ~Held() {
    OM_uint32 unused = 0;
    release(&unused, &value);
  }

  T value{};
};

void delete_context(OM_uint32* minor, gss_ctx_id_t* context) {
  gss_delete_sec_context(minor, context, GSS_C_NO_BUFFER);
}

void free_exported(OM_uint32* minor, void** exported) {
  if (*exported != nullptr) gss_krb5_free_lucid_sec_context(minor, *exported);
}

using HeldBuffer = Held<gss_buffer_desc, gss_release_buffer>;
using HeldName = Held<gss_name_t, gss_release_name>;

Bytes bytes_of(const gss_buffer_desc& buffer) {
  return {static_cast<const std::byte*>(buffer.value), buffer.length};
}

gss_buffer_desc buffer_of(Bytes bytes) {
  return {bytes.size(), const_cast<std::byte*>(bytes.data())};
}

std::string describe_status(OM_uint32 status, int kind) {
  HeldBuffer text;
  OM_uint32 unused = 0;
  OM_uint32 more = 0;
  gss_display_status(&unused, status, kind, GSS_C_NO_OID, &more, &text.value);
  return std::string(as_text(bytes_of(text.value)));
}

// Linux fails the calls that are under way when its ticket ends, though its user has a newer one by
// then. So it is made to set up another context a little earlier. A ticket that is still presented
// at its very end is served for `with_allowance`.
io::Duration lifetime_of_context(std::chrono::seconds of_ticket,
                                 std::chrono::seconds with_allowance) {
  constexpr std::chrono::seconds kVeryEnd{6};
  constexpr std::chrono::seconds kMostNotice{30};
  if (of_ticket < kVeryEnd) return with_allowance;
  return of_ticket - std::min(of_ticket / 3, kMostNotice);
}

// Each step gives false once it has noted why it failed.
class Handshake {
 public:
  Acceptance run(const std::string& keytab, Bytes token) && {
    if (open_keytab(keytab) && accept(token)) make_context();
    return std::move(result_);
  }

 private:
  bool succeeds(OM_uint32 major) {
    if (major == GSS_S_COMPLETE) return true;
    // Kerberos needs only one round, so a client that is asked for another could never finish.
    result_.major_status = GSS_ERROR(major) != 0 ? major : GSS_S_DEFECTIVE_TOKEN;
    result_.minor_status = minor_;
    const bool has_detail = major == GSS_S_FAILURE || major == GSS_S_NO_CRED;
    result_.problem = has_detail ? describe_status(minor_, GSS_C_MECH_CODE)
                                 : describe_status(result_.major_status, GSS_C_GSS_CODE);
    // The library has no code for a token that it cannot parse.
    if (result_.problem == io::describe_errno(0)) result_.problem = "its token is damaged";
    return false;
  }

  void refuse(std::string problem) {
    result_ = {nullptr, GSS_S_FAILURE, 0, {}, std::move(problem)};
  }

  // It needs no replay cache. A copied token gives a context with another handle, and every call's
  // checksum covers its handle.
  bool open_keytab(const std::string& keytab) {
    gss_buffer_desc service = buffer_of(as_bytes(kServiceName));
    HeldName name;
    std::array<gss_key_value_element_desc, 2> places{
        {{"keytab", keytab.c_str()}, {"rcache", "none:"}}};
    const gss_key_value_set_desc store{places.size(), places.data()};
    std::array types = kEncryptionTypes;
    return succeeds(gss_import_name(&minor_, &service, GSS_C_NT_HOSTBASED_SERVICE, &name.value)) &&
           succeeds(gss_acquire_cred_from(&minor_, name.value, GSS_C_INDEFINITE, gss_mech_set_krb5,
                                          GSS_C_ACCEPT, &store, &keys_.value, nullptr, nullptr)) &&
           succeeds(
               gss_krb5_set_allowable_enctypes(&minor_, keys_.value, types.size(), types.data()));
  }

  bool accept(Bytes token) {
    gss_buffer_desc input = buffer_of(token);
    HeldBuffer output;
    const OM_uint32 major = gss_accept_sec_context(
        &minor_, &context_.value, keys_.value, &input, GSS_C_NO_CHANNEL_BINDINGS, &client_.value,
        nullptr, &output.value, nullptr, &seconds_left_, nullptr);
    const Bytes answer = bytes_of(output.value);
    result_.token.assign(answer.begin(), answer.end());
    return succeeds(major);
  }

  void make_context() {
    HeldBuffer name;
    Held<void*, free_exported> exported;
    if (!succeeds(gss_display_name(&minor_, client_.value, &name.value, nullptr)) ||
        !succeeds(
            gss_krb5_export_lucid_sec_context(&minor_, &context_.value, 1, &exported.value))) {
      return;
    }
    if (name.value.length > kMaxPrincipalBytes) return refuse("its principal's name is too long");

    const auto& agreed = *static_cast<const gss_krb5_lucid_context_v1_t*>(exported.value);
    const bool has_subkey = agreed.cfx_kd.have_acceptor_subkey != 0;
    const gss_krb5_lucid_key_t& key =
        has_subkey ? agreed.cfx_kd.acceptor_subkey : agreed.cfx_kd.ctx_key;
    std::unique_ptr<Tokens> tokens =
        Tokens::of({static_cast<int32_t>(key.type), bytes_of({key.length, key.data}), has_subkey,
                    agreed.send_seq});
    if (!tokens) return refuse("its key is not for AES; give the nfs principal AES keys");
    const io::Duration lifetime =
        lifetime_of_context(std::chrono::seconds(int64_t{agreed.endtime} - std::time(nullptr)),
                            std::chrono::seconds(seconds_left_));
    result_.context = std::make_shared<Context>(std::string(as_text(bytes_of(name.value))),
                                                std::move(tokens), io::Clock::now() + lifetime);
  }

  Acceptance result_;
  OM_uint32 minor_ = 0;
  OM_uint32 seconds_left_ = 0;  // The ticket's, and the allowance for clocks that differ.
  Held<gss_cred_id_t, gss_release_cred> keys_;
  Held<gss_ctx_id_t, delete_context> context_;
  HeldName client_;
};

}  // namespace

std::optional<Acceptance> refuse_at_sight(Control control, Bytes token) {
  if (control != Control::kInit) {
    return Acceptance{.major_status = GSS_S_NO_CONTEXT, .problem = "it continues no set-up"};
  }
  // A tag and a length come before the mechanism's name (RFC 2743, 3.1).
  constexpr size_t kStartBytes = 20;
  const Bytes mechanism = bytes_of({gss_mech_krb5->length, gss_mech_krb5->elements});
  const Bytes start = token.first(std::min(token.size(), kStartBytes));
  if (!std::ranges::search(start, mechanism).empty()) return std::nullopt;
  return Acceptance{.major_status = GSS_S_DEFECTIVE_TOKEN,
                    .problem = "its token is not one of Kerberos 5"};
}

Acceptance accept_token(const std::string& keytab, Bytes token) {
  // GSSAPI would notice too, but MIT's 1.20 leaks memory each time that it does.
  if (const auto usable = check_keytab(keytab); !usable) {
    return {.major_status = GSS_S_NO_CRED, .problem = std::string(usable.error().message())};
  }
  return Handshake().run(keytab, token);
}

io::Result<void> check_keytab(const std::string& keytab) {
  krb5_context context = nullptr;
  krb5_keytab table = nullptr;
  krb5_kt_cursor cursor = nullptr;
  krb5_error_code code = krb5_init_context(&context);
  if (code == 0) code = krb5_kt_resolve(context, keytab.c_str(), &table);
  if (code == 0) code = krb5_kt_start_seq_get(context, table, &cursor);
  bool has_key = false;
  if (code == 0) {
    krb5_keytab_entry entry{};
    while (!has_key && krb5_kt_next_entry(context, table, &entry, &cursor) == 0) {
      const krb5_principal_data& name = *entry.principal;
      has_key =
          name.length == 2 && std::string_view(name.data->data, name.data->length) == kServiceName;
      krb5_free_keytab_entry_contents(context, &entry);
    }
    krb5_kt_end_seq_get(context, table, &cursor);
  }
  const char* const message = krb5_get_error_message(context, code);
  std::string problem = code != 0 ? message : "the keytab has no key for nfs/HOST";
  krb5_free_error_message(context, message);
  if (table != nullptr) krb5_kt_close(context, table);
  krb5_free_context(context);
  if (has_key) return {};
  return io::Error(ENOKEY, std::move(problem));
}

}  // namespace rpc::gss
