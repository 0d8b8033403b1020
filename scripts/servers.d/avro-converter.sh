# Apicurio's Avro converter for Kafka Connect, which the tests run beside Debezium. It is only installed, never started.

fetch() {
    maven io.apicurio:apicurio-registry-utils-converter:2.6.13.Final
}

setup() {
    fail "it is a library, not a server"
}

is_ready() {
    false
}
