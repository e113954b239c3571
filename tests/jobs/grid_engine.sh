#!/bin/sh
# grid_engine.sh UNPACKED HOST...
# Makes a cell in $SGE_ROOT from Debian's unpacked packages, and starts its master on this host.
set -eu
programs=$1/usr/lib/gridengine share=$1/usr/share/gridengine
# The master seeks its spooling library in Debian's place. Only this host sees the mount.
mount -t overlay -o "lowerdir=$1/usr/lib:/usr/lib" overlay /usr/lib
shift

mkdir -p "$SGE_ROOT/default/common" "$SGE_ROOT/spool/qmaster" "$SGE_ROOT/spool/execd"
cd "$SGE_ROOT"
ln -s "$share/util" util
for folder in bin lib utilbin; do
  mkdir "$folder"
  ln -s "$programs" "$folder/$(util/arch)"
done

# edit KEY=VALUE...: copies a list of settings, with these changed.
edit() {
  script=
  for pair; do script="$script s|^${pair%%=*}[[:space:]].*|${pair%%=*} ${pair#*=}|;"; done
  sed "$script"
}

hostname >default/common/act_qmaster
spooling="$SGE_ROOT/default/common;$SGE_ROOT/spool/qmaster"
edit admin_user=none spooling_method=classic spooling_lib=libspoolc "spooling_params=$spooling" \
  "binary_path=$SGE_ROOT/bin" "qmaster_spool_dir=$SGE_ROOT/spool/qmaster" \
  <"$share/default-bootstrap" >default/common/bootstrap
# As a login shell, sh would lose the PATH that leads to these programs.
edit "execd_spool_dir=$SGE_ROOT/spool/execd" mailer=/bin/true min_uid=0 min_gid=0 \
  login_shells=bash load_report_time=00:00:01 \
  "reporting_params=accounting=true accounting_flush_time=00:00:00" \
  <"$share/default-configuration" >global
spoolinit classic libspoolc "$spooling" init
spooldefaults configuration "$PWD/global"
spooldefaults complexes "$share/util/resources/centry"
spooldefaults usersets "$share/util/resources/usersets"
spooldefaults managers root
sge_qmaster
until qconf -sh >/dev/null; do sleep 0.05; done # It may return before it listens.

for host; do
  [ "$host" = "$(hostname)" ] || qconf -ah "$host"
  qconf -as "$host"
done
qconf -ssconf | edit schedule_interval=0:0:1 flush_submit_sec=1 job_load_adjustments=NONE >scheduler
qconf -Msconf scheduler
edit allocation_rule=1 <util/resources/pe/mpi >mpi
qconf -Ap mpi
qconf -sq | edit qname=all.q "hostlist=$*" slots=32 pe_list=mpi load_thresholds=NONE shell=/bin/sh \
  "tmpdir=$TMPDIR" >all.q
qconf -Aq all.q
