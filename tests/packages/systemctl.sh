#!/usr/bin/env bash
# Stands in for `systemctl enable --now UNIT`, `restart UNIT`, `stop UNIT` and `daemon-reload` where
# systemd does not run. It starts what the installed units say, as their user, with a port of ibsim's.
# tests/vm runs the units under the real systemd.
set -euo pipefail
readonly action=$1 name=${*: -1} units=/lib/systemd/system

# setting UNIT KEY
setting() { sed -z 's/\\\n//g' "$units/$1.service" | sed -n "s/^$2=-\?//p"; }

[[ $action != daemon-reload ]] || exit 0
if [[ -f /run/$name.pid ]]; then
  start-stop-daemon --stop --oknodo --retry TERM/60 --remove-pidfile --pidfile "/run/$name.pid"
fi
[[ $action != stop ]] || exit 0

if [[ $name == opensm@* ]]; then
  user=root
  shopt -s nullglob
  start=$(sed -n 's/^ExecStart=//p' "$units/opensm@.service" \
    "/etc/systemd/system/$name.service.d"/*.conf | tail -n 1)
  read -ra command <<<"${start//%I/${name#*@}} -d2" # Its log is flushed at each line.
else
  ln -sf "$units/$name.service" /etc/systemd/system/multi-user.target.wants
  setting mapperd-files ExecStart | sh -e
  user=$(setting "$name" User)
  install -d -o "$user" "/run/$(setting "$name" RuntimeDirectory)"
  read -ra command <<<"$(setting "$name" ExecStart)"
fi
start-stop-daemon --start --background --chuid "$user" --chdir /tmp --output "/tmp/$name.log" \
  --make-pidfile --pidfile "/run/$name.pid" --startas /usr/bin/ibsim-run -- "${command[@]}"
