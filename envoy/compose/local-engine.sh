#!/usr/bin/env bash
# Runs a command against a throwaway Podman, in a network namespace of its own, with the harness's
# images built from this machine's programs. It needs root, 1 GB of memory and no registry.
#
# usage: envoy/compose/local-engine.sh envoy/compose/test.sh
set -euo pipefail

if [[ ${1:-} != --isolated ]]; then
    # Every process and mount ends with the namespaces.
    scratch=$(mktemp -d)
    trap 'rmdir "$scratch"' EXIT
    unshare --net --mount --pid --fork --kill-child --mount-proc "$0" --isolated "$scratch" "$@"
    exit
fi
scratch=$2
shift 2
mount -t tmpfs -o mode=700 scratch "$scratch"

root=$(cd "$(dirname "$0")/../.." && pwd)
tools=${TOOLGATE_TOOLS:-$root/.tools}
export COMPOSE=docker-compose PATH=$PATH:$tools/compose/env/bin
ip link set lo up

export CONTAINERS_CONF=$scratch/containers.conf CONTAINERS_STORAGE_CONF=$scratch/storage.conf
cat >"$CONTAINERS_CONF" <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[network]
network_backend = "netavark"
network_config_dir = "$scratch/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "$scratch/engine"
END
cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
graphroot = "$scratch/storage"
runroot = "$scratch/run"
END

# add IMAGE PATH...: copies files and directories, and the libraries that they load.
add() {
    local image=$scratch/images/$1
    shift
    mkdir -p "$image/tmp"
    chmod 1777 "$image/tmp"
    {
        printf '%s\n' "$@"
        find -L "$@" -path "$stdlib/site-packages" -prune -o -type f \
            \( -path '*/bin/*' -o -path "$1" -o -name '*.so*' \) -exec ldd {} + 2>/dev/null |
            grep -oP '(?<=\s)/\S+(?= \(0x)' || true
    } | sort -u | tar --create --dereference --hard-dereference --absolute-names \
        --exclude "$stdlib/site-packages" --exclude "$stdlib/test" --exclude '*.opt-?.pyc' \
        --exclude '*.a' --exclude bitcode --files-from - |
        tar --extract --directory "$image" 2>/dev/null
}

# build IMAGE INSTRUCTION...
build() {
    local name=$1 instruction changes=()
    shift
    for instruction; do changes+=(--change "$instruction"); done
    tar --create --directory "$scratch/images/$name" . |
        podman import --quiet "${changes[@]}" - "localhost/$name" >/dev/null
    rm -r "$scratch/images/$name"
    export "${name^^}_IMAGE=localhost/$name"
}

venv=$tools/python/bin/python
python=$(realpath "$venv")
stdlib=$("$venv" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
packages=$("$venv" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
add python "$python" "$stdlib" "$packages"
mkdir -p "$scratch/images/python/harness-bin"
ln -s "$python" "$scratch/images/python/harness-bin/python"
build python "ENV PATH=/harness-bin" "ENV PYTHONPATH=$packages"

toolgate=$(realpath "${TOOLGATE:-$root/dist/toolgate}")
add toolgate "$toolgate"
build toolgate "ENTRYPOINT [\"$toolgate\"]"

envoy=$(realpath "${ENVOY:-$(command -v envoy || echo "$tools/envoy/envoy")}")
add envoy "$envoy"
build envoy "ENTRYPOINT [\"$envoy\"]"

postgres=$(find /usr/lib/postgresql -mindepth 1 -maxdepth 1 | sort -V | tail -n 1)
add postgres /bin/sh "$postgres" "${postgres/lib/share}" /usr/share/zoneinfo/UTC
mkdir -p "$scratch/images/postgres/etc"
echo 'postgres:x:999:999::/tmp:/bin/sh' >"$scratch/images/postgres/etc/passwd"
cat >"$scratch/images/postgres/start" <<'END'
echo "$POSTGRES_PASSWORD" >/tmp/password
initdb --username "$POSTGRES_USER" --pwfile /tmp/password --auth scram-sha-256 --no-sync --encoding UTF8
echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
echo "create database $POSTGRES_USER" | postgres --single postgres
exec postgres -h '*' -k ''
END
build postgres 'ENTRYPOINT ["/bin/sh", "-e", "/start"]' "USER 999" "ENV PGDATA=/tmp/data" \
    "ENV PATH=$postgres/bin"

podman system service --time 0 "unix://$scratch/socket" &
export DOCKER_HOST=unix://$scratch/socket
until [[ -S $scratch/socket ]]; do
    kill -0 $!
    sleep 0.1
done
"$@"
