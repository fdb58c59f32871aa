#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

class Summary : public ProxyTest {
 protected:
  using Counts = std::map<std::string_view, uint64_t>;

  void SetUp() override { start(); }

  Counts operations(io::Counter rpc::ProcedureCounters::* figure = &rpc::ProcedureCounters::calls) {
    Counts counts;
    for (const rpc::ProgramCounters* program : server.endpoint.program_counters()) {
      if (program->info.name != "nfs4op") continue;
      for (size_t number = 0; number < program->procedures.size(); ++number) {
        const uint64_t count = (program->procedures[number].*figure).get();
        if (count > 0) counts[program->info.procedure_names[number]] = count;
      }
    }
    return counts;
  }

  uint64_t errors() {
    return server.endpoint.load().table().totals(rpc::LoadKind::kClient).at(0).load.errors;
  }

  static Wire compound_reply(uint32_t xid, uint32_t status, uint32_t results) {
    return Builder::reply(xid).words({status, 0, results}).result(Operation4::kIllegal).wire();
  }
};

TEST_F(Summary, ACompoundIsCountedByOperationAndItsTimeGoesToTheMainOne) {
  relay(submit(read4_call(1, 100)), read4_reply(1, noise(100)));
  EXPECT_EQ(operations(), (Counts{{"SEQUENCE", 1}, {"PUTFH", 1}, {"READ", 1}, {"GETATTR", 1}}));
  const Counts times = operations(&rpc::ProcedureCounters::total_nanoseconds);
  ASSERT_EQ(times.size(), 1U);
  EXPECT_EQ(times.begin()->first, "READ");
  EXPECT_EQ(errors(), 0U);
}

TEST_F(Summary, OperationsAfterAFailureAreNotCounted) {
  relay(submit(read4_call(1, 100)), compound_reply(1, 70, 2));
  EXPECT_EQ(operations(), (Counts{{"SEQUENCE", 1}, {"PUTFH", 1}}));
  EXPECT_EQ(errors(), 1U);
}

TEST_F(Summary, OperationsAfterChangesAreFound) {
  using enum Operation4;
  // clang-format off
  const Wire call = Builder::call(1, kCompound).words({0, 2, 14})
      .operation(kOpen).fixed(20).opaque(noise(9)).words({1, 3}).fixed(8).words({1, 0x10})
          .opaque(noise(8)).words({0}).opaque(noise(5))
      .operation(kOpen).fixed(20).opaque(noise(9)).words({0, 4})
      .operation(Operation4::kWrite).fixed(28).opaque(noise(77))
      .operation(kCreate).words({5}).opaque(noise(3)).opaque(noise(6)).words({0, 0})
      .operation(kSetAttributes).fixed(16).words({2, 0, 2}).opaque(noise(4))
      .operation(Operation4::kRename).opaque(noise(1)).opaque(noise(2))
      .operation(kLink).opaque(noise(1))
      .operation(kRemove).opaque(noise(1))
      .operation(kSetXattr).words({0}).opaque(noise(1)).opaque(noise(2))
      .operation(kAllocate).fixed(32)
      .operation(kClone).fixed(56)
      .operation(kCopy).fixed(64).words({0})
      .operation(kClose).fixed(20)
      .operation(kRenew).fixed(8).wire();
  // clang-format on
  relay(submit(call), compound_reply(1, 0, 14));
  EXPECT_EQ(operations(), (Counts{{"OPEN", 2},
                                  {"WRITE", 1},
                                  {"CREATE", 1},
                                  {"SETATTR", 1},
                                  {"RENAME", 1},
                                  {"LINK", 1},
                                  {"REMOVE", 1},
                                  {"SETXATTR", 1},
                                  {"ALLOCATE", 1},
                                  {"CLONE", 1},
                                  {"COPY", 1},
                                  {"CLOSE", 1},
                                  {"RENEW", 1}}));
}

TEST_F(Summary, CountsThatLieAndUnknownOperationsAreHarmless) {
  const Wire call = Builder::call(1, kCompound)
                        .words({0, 1, UINT32_MAX})
                        .operation(Operation4::kPutRootHandle)
                        .words({76})
                        .wire();
  relay(submit(call), compound_reply(1, 0, UINT32_MAX));
  EXPECT_EQ(operations(), (Counts{{"PUTROOTFH", 1}}));
}

TEST_F(Summary, ASignedReplyIsReadPastItsVerifier) {
  const auto call = Builder::gss_call(1, kCompound, 1).words({0, 1, 1, 24});
  relay(submit(call.wire()), Builder()
                                 .words({1, 1, 0, 6})
                                 .opaque(noise(28))
                                 .words({0, 13, 0, 1})
                                 .result(Operation4::kPutRootHandle, 13)
                                 .wire());
  EXPECT_EQ(operations(), (Counts{{"PUTROOTFH", 1}}));
  EXPECT_EQ(errors(), 1U);
}

TEST_F(Summary, ErrorsOfNfsAndOfRpcAreCountedButNotWhatKerberosHides) {
  relay(submit(plain_call(1)), plain_reply(1));
  relay(submit(Builder::gss_call(2, kCompound, 3).opaque(noise(40)).wire()), plain_reply(2, 40));
  EXPECT_EQ(errors(), 0U);
  EXPECT_EQ(operations(), Counts());
  relay(submit(plain_call(3)), plain_reply(3, 70));
  relay(submit(plain_call(4)), Builder::reply(4, rpc::Status::kSystemError).wire());
  EXPECT_EQ(errors(), 2U);
}

}  // namespace
}  // namespace testing_upstream
