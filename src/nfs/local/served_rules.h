// An export that has several rules, as the callers of each rule see it.
#pragma once

#include "nfs/access/caller.h"
#include "nfs/local/export_table.h"

namespace nfs::local {

// Fills in `served.by_rule`, and empties `by_outer_export`. Call it when all else in `served` is
// set.
void split_by_rule(ServedExport& served);

// `served`, or its copy for the caller's rule. kTryLater while the caller's name is looked up, or
// if it has no rule and a name server that does not answer may give it one.
fs::Result<const ServedExport*> as_served_to(const access::Caller& caller,
                                             const ServedExport& served);

// Whether the export has no rule at all for the caller, not even one that refuses it.
bool has_no_rule_for(const access::Caller& caller, const ServedExport& served);

// `served`, unless it has no rule for the caller and one of its `by_outer_export` has.
const ServedExport* deciding_on(const access::Caller& caller, const ServedExport* served);

}  // namespace nfs::local
