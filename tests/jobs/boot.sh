#!/bin/sh
# boot.sh NAME SITE_FOLDER RUN_DIR RSH
# The first process of a test host, in namespaces of its own. /tmp stays shared, since the build and
# the site's folder may lie in it; TMPDIR names a private folder.
set -eu
name=$1 site=$2 run_dir=$3 rsh=$4

hostname "$name"
mount -t sysfs sysfs /sys # Shows this host's interfaces.
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -m 1777 "$TMPDIR"
mkdir /run/mapperd
mount --bind "$run_dir" /run/mapperd
mount --bind "$site/hosts" /etc/hosts
# UCX takes processes with one boot id for neighbours that can share memory.
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id

cd "$HOME"
exec "$rsh" --serve "$site/rsh/$name"
