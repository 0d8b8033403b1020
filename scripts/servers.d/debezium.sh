# Debezium's embedded engine, with its connectors for PostgreSQL and MySQL. It is only installed, never started:
# Debezium.java runs on the jars in $home/lib.

fetch() {
    maven io.debezium:debezium-{embedded,connector-postgres,connector-mysql}:3.7.1.Final org.slf4j:slf4j-simple:1.7.36
}

setup() {
    fail "it is a library, not a server; scripts/servers.d/README.md says how to run it"
}

is_ready() {
    false
}
