#!/bin/bash
# debian/ repeats two things that the Makefile knows: the version, and what a build needs.
set -uo pipefail
source tests/rdma/support/checks.sh

# Every build of a Debian package may assume the compiler.
listed_in_mk() {
  sed 's/#.*//' mk/packages/{build,deb}.txt | awk 'NF { print $1 }' | grep -vxE 'g\+\+|build-essential' | sort -u
}

listed_in_control() {
  sed -n '/^Build-Depends:/,/^[^ ]/s/^ \([^ ,]*\).*/\1/p' debian/control | sed 's/^debhelper-compat$/debhelper/' | sort
}

build_depends_agree() {
  diff --unchanged-line-format= --old-line-format='add to Build-Depends in debian/control: %L' \
    --new-line-format='add to mk/packages/build.txt: %L' <(listed_in_mk) <(listed_in_control)
}

succeeds build_depends_agree
prints "Version: $(sed -n 's/^VERSION := //p' mk/config.mk)"$'\n' dpkg-parsechangelog

finish
