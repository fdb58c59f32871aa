#!/bin/bash
# The man pages format without a warning, fit 80 columns, and have every command and option.
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND"' ERR
export LC_ALL=C.UTF-8

server=${OUT:-build}/bin/nfs-rdma-proxy
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
MAKEFLAGS='' make -s SETUP=no install-man-pages DESTDIR="$scratch" PREFIX=/usr >/dev/null

# refuse WHAT TEXT: fails unless TEXT is empty.
refuse() { [[ -z $2 ]] || { printf '%s:\n%s\n' "$1" "$2" && false; }; }

for section in 5 8; do
  text=$scratch/$section.txt
  refuse "warnings in section $section" \
    "$(groff -k -man -ww -Tutf8 -P-cbou "$scratch/usr/share/man/man$section/"* 2>&1 >"$text")"
  refuse 'too wide' "$(grep -E '.{81}' "$text" || true)"
  refuse 'Markdown is left' "$(grep -E '\]\(|\*\*|`' "$text" || true)"
  grep -q '^SEE ALSO$' "$text"
done

commands=$("$server" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')
[[ $commands == *serve* ]]
common=$(sed -n '/^COMMON OPTIONS$/,/^COMMANDS$/p' "$scratch/8.txt")
for command in $commands; do
  own=$(awk -v heading="   $command" '/^(   )?[^ ]/ { inside = $0 == heading } inside' "$scratch/8.txt")
  [[ -n $own ]] || refuse 'the man page lacks a command' "$command"
  for option in $("$server" "$command" --help | grep -oP '^ +(-\w,)?\K--[a-z-]+'); do
    grep -qwe "$option" <<<"$common$own" || refuse 'the man page lacks an option' "$command $option"
  done
done
