#include "nfs/local/identity/privileges.h"

#include <gtest/gtest.h>

namespace nfs::local {
namespace {

constexpr uint32_t kEveryCapability = UINT32_MAX;

std::string objection_to(const Privileges& privileges) {
  const auto fit = privileges.check();
  return fit ? "" : fit.error().message();
}

bool objection_names(const Privileges& privileges, std::string_view text) {
  return objection_to(privileges).find(text) != std::string::npos;
}

TEST(Privileges, RootWithoutCapabilitiesIsToldWhichToGrantOrToBeAUser) {
  const Privileges bare{.uid = 0, .is_machines_root = true};
  for (const char* text : {"CAP_SETUID", "CAP_SETGID", "CAP_DAC_OVERRIDE", "CAP_CHOWN",
                           "CAP_FOWNER", "ordinary user", "root's files"}) {
    EXPECT_TRUE(objection_names(bare, text)) << text;
  }
  const Privileges nearly{.capabilities = ~CAP_TO_MASK(CAP_DAC_OVERRIDE), .can_switch = true};
  EXPECT_TRUE(objection_names(nearly, "grant CAP_DAC_OVERRIDE ("));
}

TEST(Privileges, WhatOnlyMakesCallsFailOrSlowIsNoReasonToRefuse) {
  Privileges root{.capabilities = ~CAP_TO_MASK(CAP_DAC_READ_SEARCH), .can_switch = true};
  EXPECT_EQ(objection_to(root), "");
  EXPECT_FALSE(root.notice());
  root.capabilities &= ~CAP_TO_MASK(CAP_CHOWN);
  EXPECT_EQ(objection_to(root), "");
  EXPECT_TRUE(root.notice().value_or("").ends_with("grant CAP_CHOWN"));
}

TEST(Privileges, AnOrdinaryUserMayLendNoCapabilityOverFiles) {
  EXPECT_EQ(objection_to({.uid = 1000}), "");
  EXPECT_EQ(objection_to({.uid = 1000, .capabilities = CAP_TO_MASK(CAP_IPC_LOCK)}), "");
  EXPECT_EQ(objection_to({.uid = 1000, .capabilities = kEveryCapability, .can_switch = true}), "");
  EXPECT_TRUE(objection_names({.uid = 1000, .capabilities = CAP_TO_MASK(CAP_DAC_READ_SEARCH)},
                              "every client would get CAP_DAC_READ_SEARCH"));
}

TEST(Privileges, AUserNamespaceDoesNotHideWhoTheServerIs) {
  Privileges inside{.capabilities = kEveryCapability, .is_only_user = true};
  EXPECT_EQ(objection_to(inside), "");
  inside.is_machines_root = true;
  EXPECT_TRUE(objection_names(inside, "setgroups"));
  EXPECT_NE(objection_to({.uid = 1000, .is_machines_root = true, .is_only_user = true}), "");
  EXPECT_NE(objection_to({.uid = 0}), "");  // Of a container with many users.
}

}  // namespace
}  // namespace nfs::local
