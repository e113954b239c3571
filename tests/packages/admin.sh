#!/usr/bin/env bash
# An admin's week with the packages. packages_test.sh runs it in a fresh Debian root that has them in
# /srv: first `download` with a network, and then `story` with none.
set -Eeuo pipefail
shopt -s inherit_errexit
[[ $0 == /srv/admin.sh ]] || { echo "this installs and purges packages: run packages_test.sh" && exit 2; }
cd /srv
export DEBIAN_FRONTEND=noninteractive

readonly compute_node=(./mapperd_*.deb ./libmapclient1_*.deb)
readonly site=(opensm ibsim-utils infiniband-diags) compiler=(cmake gcc libc6-dev make pkgconf)

download() {
  cat >/etc/apt/apt.conf.d/test <<'END'
APT::Get::Assume-Yes true;
Binary::apt::APT::Keep-Downloaded-Packages true;
Dpkg::Use-Pty false;
quiet 2;
END
  apt-get update
  apt-get install --download-only "${compute_node[@]}"
  apt-get install --download-only --no-install-recommends ./*.deb "${site[@]}" "${compiler[@]}" \
    openmpi-bin
}

add() { apt-get install --no-install-recommends "$@" >/dev/null; }
expect_no() { ! grep -E "$1"; }
installed() { dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'; }

# follow HEADING: runs the commands of that section of the manual, as it is installed.
follow() {
  local commands
  commands=$(awk -v heading="## $1" '/^## / { ours = $0 == heading }
                                     /^```/ { inside = $0 == "```sh"; next }
                                     ours && inside' /usr/share/doc/mapperd/deploying.md)
  [[ -n $commands ]]
  bash -ex -c "$commands"
}

# soon COMMAND...: waits until it succeeds.
soon() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline))
    sleep 0.2
  done
}

status_has() { [[ $(mapctl status --json) =~ \"$1\":\ ?$2[,}] ]]; }

expect_a_map_in_mode() {
  status_has mode "\"$1\""
  status_has installed true
  status_has switches 6
  status_has adapters 8
  status_has links 16
  mapctl verify
}

# By the first leaf's own table, and not by mapperd's word.
first_uplink_is() {
  local lid table state=unused
  lid=$(sed -n 's/^Switch.*# "leaf001".* lid \([0-9]*\) .*/\1/p' fabric.ibnet)
  table=$(cd /tmp && ibsim-run ibroute "$lid") || return
  [[ $table != *' 003 : (Channel Adapter'* ]] || state=used
  [[ $table == *'valid lids dumped'* && $state == "$1" ]]
}

a_compute_node_gets_no_opensm_scheduler_or_mpi() {
  apt-get install "${compute_node[@]}" >/dev/null # With all that they recommend.
  installed | expect_no 'opensm|libosm|slurm|munge|gridengine|openmpi|mpich|ibacm'
  find /etc/systemd | expect_no mapperd # Nothing is enabled.
  [[ $(mapperd --version) == "mapperd $(dpkg-query -W -f '${Version}' mapperd)" ]]
  ls /usr/share/man/man1/mapctl.1.gz /usr/share/man/man8/mapperd.8.gz \
    /usr/share/bash-completion/completions/mapctl
}

no_package_brings_a_service() {
  apt-get install --simulate -o quiet=0 ./*.deb >/tmp/plan
  grep -q '^Inst mapperd-opensm ' /tmp/plan
  expect_no '^Inst (opensm|ibacm|munge|slurmd|slurmctld|gridengine-[a-z]*|prometheus) ' </tmp/plan
}

the_site_runs_stock_opensm() {
  add "${site[@]}"
  install systemctl.sh /usr/local/bin/systemctl
  mapctl generate ft2-8 >fabric.ibnet
  SIM_HOST=$(sed -n 's/^Ca.*"\(H-[0-9a-f]*\)".*"node0001 .*/\1/p' fabric.ibnet)
  export SIM_HOST
  ibsim -s -n fabric.ibnet >/tmp/ibsim.log 2>&1 &
  soon grep -q '@sim:ctl' /proc/net/unix
  echo 'routing_engine ftree' | tee stock.conf >/etc/opensm/opensm.conf
  # The manual has the admin set these two.
  GUID=$(cd /tmp && ibsim-run ibstat -p)
  export GUID ENGINE=ftree
  systemctl restart "opensm@$GUID"
  soon grep -qs 'SUBNET UP' "/var/log/opensm.$GUID.log"
  # There is no libibverbs device. The second port stands for one on another subnet.
  printf 'port_guids = ["%s", "0x0002c90300abcd01"]\n' "$GUID" >>/etc/mapperd/mapperd.toml
}

the_admin_observes() {
  follow 'Observing'
  expect_a_map_in_mode observe
  [[ $(stat -c %U /run/mapperd/api.sock) == mapperd ]]
  grep -q leaf004 fabric.html
  grep -q '^SwitchName=.* Nodes=node' topology.conf
  first_uplink_is used
}

the_admin_hands_over_the_routes() {
  add ./mapperd-opensm_*.deb
  if mapctl preflight >/tmp/preflight; then false; fi
  grep 'OBSTACLE other-subnets' /tmp/preflight
  follow 'Handing over the routes'
  cmp stock.conf /etc/opensm/opensm.conf # Which the other subnets' OpenSMs read.
  expect_a_map_in_mode route
  mapctl drain link leaf001:3 --wait
  first_uplink_is unused
}

the_plug_in_stays_while_opensm_needs_it() {
  if apt-get remove mapperd >/tmp/refusal 2>&1; then false; fi
  grep "opensm.$GUID.conf still names it" /tmp/refusal
  ls /usr/sbin/mapperd /usr/lib/*/libmapperd-opensm.so
}

the_admin_goes_back() {
  follow 'The way back'
  cmp stock.conf /etc/opensm/opensm.conf
  find /etc/opensm /etc/systemd -type f | expect_no "$GUID"
  soon first_uplink_is used
  mapctl status --wait
  expect_a_map_in_mode observe
}

a_c_program_builds_both_ways() {
  add ./libmapclient-dev_*.deb "${compiler[@]}"
  mkdir job
  cp /usr/share/doc/libmapclient-dev/examples/lookup.c job
  pkg-config --cflags --libs mapclient | xargs cc -o job/by-pkg-config job/lookup.c
  cat >job/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(job C)
find_package(mapclient REQUIRED)
add_executable(by-cmake lookup.c)
target_link_libraries(by-cmake mapclient::mapclient)
END
  cmake -S job -B job >/dev/null
  cmake --build job >/dev/null
  for program in job/by-{pkg-config,cmake}; do
    [[ $(runuser -u nobody "$program" node0001 node0008) == *'leaf004 port 2'$'\n''4 hops' ]]
  done
  rm -r job
}

the_other_packages_are_where_their_hosts_look() {
  add ./*.deb openmpi-bin
  local lib needs
  lib=/usr/lib/$(cc -print-multiarch)
  [[ $(ompi_info) == *'rmaps: mapperd'* ]]
  needs=$(ldd "$(sed 's/^optional //' /etc/slurm/plugstack.conf.d/mapperd.conf)" \
    "$lib"/{ibacm/libmapperd-acm.so,libmapclient-grpc.so,libmapclient-mpi.so,libmapctl-prove.so} \
    /usr/libexec/mapperd/mapperd-sge-starter)
  [[ $needs != *'not found'* ]]
  pkg-config --exists mapclient-mpi
  grep -q MapperdDown /usr/share/mapperd/prometheus/alerts.yml
}

removing_keeps_the_data_and_purging_leaves_nothing() {
  local ours
  mapfile -t ours < <(installed | grep -E 'mapperd|mapclient')
  systemctl stop mapperd # As the package does under systemd.
  mapctl init alpha /tmp/keys --candidates head1 >/dev/null
  cp /tmp/keys/agent/credential.pem /etc/mapperd
  apt-get remove "${ours[@]}" >/dev/null
  [[ ! -e /usr/sbin/mapperd ]]
  ls /var/lib/mapperd/maps.db /etc/mapperd/{credential.pem,mapperd.toml}
  apt-get purge '?config-files' >/dev/null
  find / /run -xdev \( -path /srv -o -path /tmp \) -prune -o -printf '%u %p\n' |
    expect_no 'mapperd|mapclient|mapctl'
}

story() {
  trap 'echo "admin.sh:$LINENO failed: $BASH_COMMAND" >&2' ERR
  trap '(($? == 0)) || tail -n 20 /tmp/*.log /var/log/opensm*.log' EXIT
  local step
  for step in a_compute_node_gets_no_opensm_scheduler_or_mpi no_package_brings_a_service \
    the_site_runs_stock_opensm the_admin_observes the_admin_hands_over_the_routes \
    the_plug_in_stays_while_opensm_needs_it the_admin_goes_back a_c_program_builds_both_ways \
    the_other_packages_are_where_their_hosts_look removing_keeps_the_data_and_purging_leaves_nothing; do
    echo "== $SECONDS s: ${step//_/ }"
    $step
  done
}

"$1"
