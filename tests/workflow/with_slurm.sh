#!/usr/bin/env bash
# Run a command beside a one-node Slurm: with_slurm.sh COMMAND [ARGUMENT ...]
# It needs root, and Debian's slurm-wlm, munge and iproute2. The daemons live in namespaces of their
# own, whose only network is loopback, and they end with the command.
set -euo pipefail

if [ $$ != 1 ]; then
    exec unshare --mount --net --uts --pid --fork --mount-proc --kill-child bash "$0" "$@"
fi
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # or the resolver takes it that there is no IPv4

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mount -t tmpfs tmpfs /etc/slurm # seen only in here; Snakemake would unset SLURM_CONF
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MailProg=/bin/true
MinJobAge=86400
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=all Nodes=localhost Default=YES MaxTime=1-0 State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld -L "$state/slurmctld.log"
slurmd -L "$state/slurmd.log"
if ! timeout 60 bash -c 'until sinfo --noheader --format %T | grep -qx idle; do sleep 1; done'; then
    tail "$state"/*.log
    exit 1
fi

"$@"
