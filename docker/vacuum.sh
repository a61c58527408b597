#!/bin/sh
# Runs beside SeaweedFS, and clears the bytes of deleted objects out of its volume files when Crewkeep asks.
#
# Only the master can start a vacuum, and it checks no credentials, so it listens on loopback alone. Crewkeep therefore
# asks through the bucket, with an empty object under vacuum/. Deleting that object tells it that the work is done.

master=127.0.0.1:${MASTER_PORT:-9333}
volumes=127.0.0.1:${VOLUME_PORT:-8080}
filer=127.0.0.1:${FILER_PORT:-8888}
folder=/buckets/${BUCKET:-crewkeep}/vacuum

get() {
    wget -q -O - -T 3600 --header "Accept: application/json" "http://$1" 2>/dev/null
}

# A line for each volume that holds deleted bytes: its id, and how often it has been vacuumed.
dirty_volumes() {
    status=$(get "$volumes/status") || return 1
    echo "$status" | tr '{,}' '\n\n\n' | awk -F: '
        $1 == "\"Id\"" { id = $2 }
        $1 == "\"DeleteCount\"" { deleted = $2 }
        $1 == "\"CompactRevision\"" && deleted > 0 { print id ":" $2 }'
}

# Deletions go on meanwhile, so this waits for each volume to be vacuumed once, and not for all to be clean.
vacuum() {
    due=$(dirty_volumes) || return 1
    while [ -n "$due" ]; do
        get "$master/vol/vacuum?garbageThreshold=0.000000001" >/dev/null
        sleep 1
        dirty=$(dirty_volumes) || return 1
        due=$(echo "$dirty" | grep -F -x "$due")
    done
    return 0
}

while sleep 1; do
    requests=$(get "$filer$folder/?limit=100000" | grep -o "$folder/[0-9a-f][^\"]*") || continue
    # The filer passes deletions on to the volumes about once a second.
    sleep 3
    vacuum || continue
    echo "$requests" | sed "s/^/fs.rm -r /" | weed shell -master="$master.${MASTER_PORT_GRPC:-19333}" >/dev/null
done
