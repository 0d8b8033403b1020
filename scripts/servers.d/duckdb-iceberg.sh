# DuckDB with its Iceberg reader, whose extension fits one version of DuckDB only. It is only installed, never started:
# $home/env/bin/python can import duckdb, and $home/extensions holds the files to `load`.

fetch() {
    python3 -m venv "$home/env"
    "$home/env/bin/pip" install --quiet duckdb{,-extension-avro,-extension-iceberg}==1.5.5 pytz
    mkdir "$home/extensions"
    find "$home/env" -name '*.duckdb_extension' -exec ln --symbolic --relative {} "$home/extensions" ';'
}

setup() {
    fail "it is a library, not a server; scripts/servers.d/README.md says how to run it"
}

is_ready() {
    false
}
