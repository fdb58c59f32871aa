#!/bin/bash
# Every relative link and anchor in the manual leads somewhere, and so does every page that the rest
# of the tree names.
set -euo pipefail
export LC_ALL=C.UTF-8

# The HTML of a page, as GitHub's parser makes it.
html() { cmark-gfm --extension table --unsafe "$1"; }

# anchors PAGE: those that GitHub gives to its headings. A repeated heading gets -1, -2 and so on.
anchors() {
  html "$1" | sed -nE '/^<h[1-6]>/{s/<[^>]*>|&[a-z]+;//g; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}' |
    awk '{ repeats = seen[$0]++; print $0 (repeats ? "-" repeats : "") }'
}

# Reads lines of "FILE TARGET", with TARGET relative to the top of the tree, and prints the bad ones.
broken_targets() {
  local file target page
  local -A anchors_of=()
  while read -r file target; do
    page=${target%%#*}
    if [[ ! -e $page ]]; then
      echo "$file: there is no $page"
    elif [[ $target == *'#'* ]]; then
      [[ -v anchors_of[$page] ]] || anchors_of[$page]=$'\n'$(anchors "$page")$'\n'
      [[ ${anchors_of[$page]} == *$'\n'"${target#*#}"$'\n'* ]] || echo "$file: there is no heading for $target"
    fi
  done
}

# links PAGE...
links() {
  local page target
  for page; do
    while read -r target; do
      case $target in
        *://* | mailto:*) ;;
        '#'*) echo "$page $page$target" ;;
        *) echo "$page $(dirname "$page")/$target" ;;
      esac
    done < <(html "$page" | grep -oP '<(a|img) [^>]*?\b(href|src)="\K[^"]*')
  done
}

# mentions FOLDER...: the paths in the manual that their files name.
mentions() {
  grep -rIoP --exclude-dir=docs '(?<![\w-])docs/[\w/-]+\.(md|svg|png)(#[\w-]+)?' "$@" | sed 's/:/ /'
}

passed=0 failed=0
# expect NAME EXPECTED ACTUAL
expect() {
  if [[ $2 == "$3" ]]; then
    passed=$((passed + 1))
  else
    printf 'FAIL %s\n%s\n' "$1" "$3"
    failed=$((failed + 1))
  fi
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/a.md" <<'END'
# [A] `b_c`, d's
# Twice
# Twice
[good](#a-b_c-ds) [good](a.md#twice-1) [good](https://example.net/none) `[code](none.md)`
[bad](#twice-2) ![bad](none.svg)
END
echo 'See docs/none.md.' >"$scratch/a.h"
expect 'bad links are found' $'a.md: there is no heading for a.md#twice-2\na.md: there is no ./none.svg' \
  "$(cd "$scratch" && links a.md | broken_targets)"
expect 'bad mentions are found' './a.h: there is no docs/none.md' "$(cd "$scratch" && mentions . | broken_targets)"

mapfile -t pages < <(find README.md CONTRIBUTING.md docs tests -name '*.md' | sort)
links "${pages[@]}" >"$scratch/links"
mentions src tests examples conf mk packaging Makefile ./*.md >"$scratch/mentions"
expect "the manual's links" '' "$(broken_targets <"$scratch/links")"
expect 'the pages that other files name' '' "$(broken_targets <"$scratch/mentions")"

echo "$passed passed, $failed failed"
((failed == 0))
