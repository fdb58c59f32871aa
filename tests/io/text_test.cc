#include <gtest/gtest.h>

#include <algorithm>

#include "io/address.h"
#include "io/log.h"

namespace io {
namespace {

TEST(Address, MappedIpv4IsIpv4) {
  const Address mapped = *Address::parse("::ffff:192.0.2.7", 2049);
  EXPECT_EQ(mapped.text(), "192.0.2.7:2049");
  EXPECT_EQ(mapped, *Address::parse("192.0.2.7", 2049));
  EXPECT_EQ(Address::parse("2001:db8::1", 1)->text(), "[2001:db8::1]:1");
}

TEST(Address, KnowsLoopbackAndWildcards) {
  for (const char* text : {"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"}) {
    EXPECT_TRUE(Address::parse(text)->is_loopback()) << text;
  }
  EXPECT_FALSE(Address::parse("192.0.2.127")->is_loopback());
  EXPECT_TRUE(Address::parse("0.0.0.0")->is_wildcard());
  EXPECT_TRUE(Address::parse("::")->is_wildcard());
}

TEST(Address, RefusesShorthandThatNobodyMeans) {
  for (const char* text : {"", "10.1", "010.0.0.1", "0x7f.0.0.1", "1", "localhost", "1.2.3.256"}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
}

TEST(Log, EscapesAllButPrintableUtf8) {
  EXPECT_EQ(printable("caf\xc3\xa9 \xf0\x9f\x92\xbe"), "caf\xc3\xa9 \xf0\x9f\x92\xbe");
  EXPECT_EQ(printable("a\nb\x1b[2J\\"), "a\\x0ab\\x1b[2J\\x5c");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");           // A C1 control.
  EXPECT_EQ(printable("\xe0\x80\x8a"), "\\xe0\\x80\\x8a");  // An overlong newline.
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");  // A surrogate.
  EXPECT_EQ(printable("\xe2\x82"), "\\xe2\\x82");           // Cut short.
}

TEST(Log, AFloodOfOneMessageDoesNotSilenceAnother) {
  testing::internal::CaptureStderr();
  for (int i = 0; i < 1000; ++i) log(LogLevel::kWarning, "flood {}", "x\ny");
  log(LogLevel::kInfo, "other");
  log(LogLevel::kDebug, "hidden");
  const std::string text = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 21);
  EXPECT_TRUE(text.starts_with("warning: flood x\\x0ay\n"));
  EXPECT_TRUE(text.ends_with("\nother\n"));
}

}  // namespace
}  // namespace io
