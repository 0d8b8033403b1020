# Confluent's serializers for Python, with Google's Protobuf library and its compiler. They are only installed, never
# started: $home/env/bin/python can import them.

fetch() {
    python3 -m venv "$home/env"
    "$home/env/bin/pip" install --quiet 'confluent-kafka[json,protobuf]==2.16.2' protobuf==7.37.1 grpcio-tools==1.86.1
}

setup() {
    fail "it is a library, not a server; scripts/servers.d/README.md says what it is for"
}

is_ready() {
    false
}
