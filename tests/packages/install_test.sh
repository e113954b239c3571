#!/usr/bin/env bash
# install_test.sh BUILD: `cmake --install` with DESTDIR, under a prefix that the build never heard of.
set -euo pipefail
staged=$(mktemp -d)
trap 'rm -rf "$staged"' EXIT
trap 'echo "line $LINENO failed: $BASH_COMMAND"' ERR
readonly prefix=/opt/fabric

DESTDIR=$staged cmake --install "$1" --prefix $prefix >/dev/null
[[ $(cd "$staged" && echo ./* ./*/*) == "./opt .$prefix" ]]
cd "$staged$prefix"
[[ $(grep -l "^ExecStart=$prefix/sbin/mapperd " lib/systemd/system/* | wc -l) == 4 ]]
[[ $(ldd bin/mapctl) == *"libmapclient.so.1 => $staged$prefix/"* ]]
[[ $(ldd sbin/mapperd) != *libmapclient* ]]
bin/mapctl --version
sbin/mapperd --version
