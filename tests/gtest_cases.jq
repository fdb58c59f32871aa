# From the JSON report of a Google Test program, a line for each case: pass, fail or skip, and its name.
.testsuites[].testsuite[]
| "\(if .failures then "fail" elif .result == "COMPLETED" then "pass" else "skip" end) \(.classname).\(.name)"
