#!/usr/bin/env bash
# Runs a command beside a PostgreSQL server of its own, on loopback, whose address is in KERASREC_TEST_POSTGRESQL.
set -euo pipefail

bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)  # where Debian puts it
[[ -d $bin ]] || bin=$(pg_config --bindir)
folder=$(mktemp -d)
owner=()
if ((EUID == 0)); then  # PostgreSQL refuses to run as root
  chown postgres "$folder"
  owner=(runuser -u postgres --)
fi
as_owner() { (cd "$folder" && "${owner[@]}" "$bin/$1" -D "$folder/data" "${@:2}" >/dev/null); }
trap 'as_owner pg_ctl stop -m immediate || true; rm -rf "$folder"' EXIT

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
as_owner initdb --username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync
as_owner pg_ctl start --wait --log="$folder/log" -o "-h 127.0.0.1 -p $port -k $folder"
KERASREC_TEST_POSTGRESQL=postgresql://postgres@127.0.0.1:$port/postgres "$@"
