# SeaweedFS as an S3 service, with one key and the bucket `tailrace`. DuckDB comes with it, to read what is written.

port=([s3]=8333 [master]=9333 [volume]=8334 [filer]=8888
    [s3_grpc]=18333 [master_grpc]=19333 [volume_grpc]=18334 [filer_grpc]=18888)

key=tailrace
secret=only-for-local-tests

fetch() {
    micromamba create --yes --quiet --prefix "$home/env" --override-channels --channel conda-forge \
        seaweedfs=4.18 duckdb-cli=1
}

setup() {
    cat >"$data/identities.json" <<END
{"identities": [{
    "name": "tests",
    "credentials": [{"accessKey": "$key", "secretKey": "$secret"}],
    "actions": ["Admin", "Read", "Write", "List"]
}]}
END
}

serve() {
    local part options=()
    for part in s3 master volume filer; do
        options+=("-$part.port=${port[$part]}" "-$part.port.grpc=${port[${part}_grpc]}")
    done
    exec "$home/env/bin/weed" -logtostderr server -dir="$data" -ip=127.0.0.1 -ip.bind=127.0.0.1 "${options[@]}" \
        -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 \
        -volume.max=32 -volume.preStopSeconds=0 -filer -filer.localSocket=filer.sock \
        -s3 -s3.config="$data/identities.json" -s3.iam=false -s3.port.iceberg=0 -s3.localSocket=s3.sock
}

request() {
    curl --silent --fail --output /dev/null --max-time 10 --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 \
        --user "$key:$secret" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
        "http://127.0.0.1:${port[s3]}/$1" "${@:2}"
}

is_ready() {
    request tailrace --request PUT || true
    request tailrace/ready --request PUT --data-binary ready
}

variables() {
    cat <<END
S3_ENDPOINT=http://127.0.0.1:${port[s3]}
S3_BUCKET=tailrace
S3_ACCESS_KEY_ID=$key
S3_SECRET_ACCESS_KEY=$secret
S3_DUCKDB=$home/env/bin/duckdb
END
}
