// An upstream that its clients may only read.
#include "nfs/proxy/screening.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

using nfs::Procedure3;

constexpr uint32_t kReadOnly = 30;

class ReadOnly : public ProxyTest {
 protected:
  void SetUp() override {
    settings.policy.read_only = true;
    start();
  }

  static Builder in_session(uint32_t operations) {
    return Builder::call(1, kCompound)
        .words({0, 1, operations})
        .operation(Operation4::kSequence)
        .fixed(32)
        .operation(Operation4::kPutHandle)
        .opaque(noise(20));
  }
  static Builder session_results(uint32_t status, uint32_t count) {
    return Builder::reply(1)
        .words({status, 0, count})
        .result(Operation4::kSequence)
        .fixed(36)
        .result(Operation4::kPutHandle);
  }
  static Builder open(Builder&& before, uint32_t access, uint32_t creates) {
    return std::move(before)
        .operation(Operation4::kOpen)
        .words({9, access, 0, 1, 2})
        .opaque(noise(6))
        .words({creates, 0})
        .opaque(noise(5));
  }

  // The upstream must get SEQUENCE and PUTFH alone.
  Wire refusal_of(const Wire& call, const std::vector<ReadChunk>& chunks = {}) {
    ChunkedCall& chunked = submit(call, {}, chunks);
    EXPECT_EQ(link().receive(), in_session(2).wire());
    link().send(session_results(0, 2).wire());
    EXPECT_TRUE(await(chunked));
    return chunked.reply();
  }
};

TEST_F(ReadOnly, Version3ChangesAreAnsweredHere) {
  for (const Procedure3 change :
       {Procedure3::kSetattr, Procedure3::kWrite, Procedure3::kCreate, Procedure3::kMkdir,
        Procedure3::kSymlink, Procedure3::kMknod, Procedure3::kRemove, Procedure3::kRmdir}) {
    ChunkedCall& call = submit(plain_call(1, nfs3(change)));
    ASSERT_TRUE(await(call));
    EXPECT_EQ(call.reply(), Builder::reply(1).words({kReadOnly, 0, 0}).wire());
  }
  const auto answer = [&](const Wire& message) {
    ChunkedCall& call = submit(message);
    EXPECT_TRUE(await(call));
    return call.reply();
  };
  EXPECT_EQ(answer(plain_call(1, kRename)),
            Builder::reply(1).words({kReadOnly, 0, 0, 0, 0}).wire());
  EXPECT_EQ(answer(plain_call(1, nfs3(Procedure3::kLink))),
            Builder::reply(1).words({kReadOnly, 0, 0, 0}).wire());
  EXPECT_EQ(answer(plain_call(1, {nfs::kAclProgram, 3, 2})),
            Builder::reply(1).words({kReadOnly, 0}).wire());
  EXPECT_EQ(status_of(answer(plain_call(1, {nfs::kNfsProgram, 3, 22}))),
            rpc::Status::kProcedureUnavailable);
  EXPECT_EQ(status_of(answer(Builder::gss_call(1, kWrite, 1).wire())), rpc::Status::kAuthTooWeak);
  EXPECT_EQ(status_of(answer(Builder::gss_call(1, kCompound, 3).wire())),
            rpc::Status::kAuthTooWeak);
  EXPECT_EQ(stats().forwarded_calls, 0U);
}

TEST_F(ReadOnly, AccessGrantsNoChange) {
  ChunkedCall& third = submit(plain_call(1, nfs3(Procedure3::kAccess)));
  ASSERT_TRUE(link().receive());
  link().send(Builder::reply(1).words({0, 0, 0x3f}).wire());
  ASSERT_TRUE(await(third));
  EXPECT_EQ(third.reply(), Builder::reply(1).words({0, 0, 0x23}).wire());

  ChunkedCall& fourth = submit(in_session(3).operation(Operation4::kAccess).words({0x1ff}).wire());
  ASSERT_TRUE(link().receive());
  link().send(session_results(0, 3).result(Operation4::kAccess).words({0x1ff, 0x1ff}).wire());
  ASSERT_TRUE(await(fourth));
  EXPECT_EQ(fourth.reply(),
            session_results(0, 3).result(Operation4::kAccess).words({0x1ff, 0x163}).wire());
}

TEST_F(ReadOnly, AccessAfterAnOpenGrantsNoChange) {
  const auto granted = [](uint32_t type, size_t bytes) {
    return Builder().words({type}).fixed(bytes).opaque(noise(6)).wire();
  };
  for (const Wire& delegation :
       {Builder().words({0}).wire(), granted(1, 32), granted(2, 44), granted(4, 32), granted(5, 44),
        Builder().words({3, 0}).wire(), Builder().words({3, 1, 1}).wire(),
        Builder().words({3, 2, 1}).wire()}) {
    const auto reply = [&](uint32_t rights) {
      Wire all = session_results(0, 4).result(Operation4::kOpen).fixed(40).words({1, 7}).wire();
      const Wire access = Builder().result(Operation4::kAccess).words({0x2d, rights}).wire();
      for (const Wire& part : {delegation, access}) all.insert(all.end(), part.begin(), part.end());
      return all;
    };
    ChunkedCall& call =
        submit(open(in_session(4), 1, 0).operation(Operation4::kAccess).words({0x2d}).wire());
    ASSERT_TRUE(link().receive());
    link().send(reply(0x2d));
    ASSERT_TRUE(await(call));
    EXPECT_TRUE(call.reply() == reply(0x21)) << rpc::load_u32(delegation.data());
  }
}

TEST_F(ReadOnly, ACompoundIsCutBeforeItsChangeSoTheSlotAdvances) {
  const Wire write = in_session(4).operation(Operation4::kWrite).fixed(28).words({8192}).wire();
  const Wire data = noise(8192);
  EXPECT_EQ(refusal_of(write, {{write.size(), data}}),
            session_results(kReadOnly, 3).result(Operation4::kWrite, kReadOnly).wire());
  EXPECT_EQ(refusal_of(in_session(3).operation(Operation4::kSetAttributes).wire()),
            session_results(kReadOnly, 3)
                .result(Operation4::kSetAttributes, kReadOnly)
                .words({0})
                .wire());
  for (const auto& [access, creates] : {std::pair{2U, 0U}, {3U, 0U}, {1U, 1U}, {0x201U, 0U}}) {
    EXPECT_EQ(refusal_of(open(in_session(3), access, creates).wire()),
              session_results(kReadOnly, 3).result(Operation4::kOpen, kReadOnly).wire());
  }
}

TEST_F(ReadOnly, WhatCannotBeClassifiedIsRefused) {
  EXPECT_EQ(refusal_of(in_session(3).words({76}).wire()),
            session_results(10044, 3).result(Operation4::kIllegal, 10044).wire());
  EXPECT_EQ(refusal_of(in_session(3).words({46}).wire()),
            session_results(10004, 3).words({46, 10004}).wire());
  EXPECT_EQ(refusal_of(in_session(4).operation(Operation4::kExchangeId).wire()),
            session_results(10004, 3).result(Operation4::kExchangeId, 10004).wire());
}

TEST_F(ReadOnly, AChunkCannotSmuggleAnOperationIn) {
  const Wire removal = Builder().operation(Operation4::kRemove).opaque(noise(4)).wire();
  const Wire reply = refusal_of(in_session(3).operation(Operation4::kGetHandle).wire(),
                                {{in_session(3).wire().size(), removal}});
  EXPECT_EQ(reply, session_results(10036, 3).result(Operation4::kIllegal, 10036).wire());
}

TEST_F(ReadOnly, AnEarlierFailureIsPassedOnAsItIs) {
  const Wire stale = Builder::reply(1)
                         .words({70, 0, 2})
                         .result(Operation4::kSequence)
                         .fixed(36)
                         .result(Operation4::kPutHandle, 70)
                         .wire();
  relay(submit(in_session(3).operation(Operation4::kRemove).opaque(noise(4)).wire()), stale);
}

TEST_F(ReadOnly, OpeningLockingAndClosingToReadPassUnchanged) {
  const Wire call = open(in_session(8), 1, 0)
                        .operation(Operation4::kGetHandle)
                        .operation(Operation4::kLock)
                        .words({1, 0})
                        .fixed(16)
                        .words({1})
                        .fixed(32)
                        .opaque(noise(7))
                        .operation(Operation4::kUnlock)
                        .fixed(40)
                        .operation(Operation4::kClose)
                        .fixed(20)
                        .operation(Operation4::kReturnDelegation)
                        .fixed(16)
                        .wire();
  ChunkedCall& chunked = submit(call);
  EXPECT_EQ(link().receive(), call);
  link().send(plain_reply(1));
  EXPECT_TRUE(await(chunked));
}

TEST_F(ReadOnly, AVersion40OpenStillAdvancesItsOwnersSequence) {
  const auto start = [] {
    return Builder::call(1, kCompound).words({0, 0, 2}).operation(Operation4::kPutRootHandle);
  };
  const auto failed = [](uint32_t status) {
    return Builder::reply(1)
        .words({status, 0, 2})
        .result(Operation4::kPutRootHandle)
        .result(Operation4::kOpen, status)
        .wire();
  };
  ChunkedCall& opening = submit(open(start(), 2, 0).wire());
  const Wire sent = link().receive().value();
  const Wire for_reading = start()
                               .operation(Operation4::kOpen)
                               .words({9, 1, 0, 1, 2})
                               .opaque(noise(6))
                               .words({0, 0})
                               .wire();
  ASSERT_GT(sent.size(), for_reading.size());
  EXPECT_TRUE(std::equal(for_reading.begin(), for_reading.end(), sent.begin()));
  link().send(failed(2));
  ASSERT_TRUE(await(opening));
  EXPECT_EQ(opening.reply(), failed(kReadOnly));
}

}  // namespace
}  // namespace testing_upstream
