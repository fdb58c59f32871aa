// This program shares the fixture of tests/nfs/local, and so needs its stand-ins.
#include "tests/nfs/local/sandbox.cc"
