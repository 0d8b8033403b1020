# Spark with Iceberg's runtime. It is only installed, never started: $home/env/bin/python can import pyspark.

fetch() {
    python3 -m venv "$home/env"
    "$home/env/bin/pip" install --quiet --no-cache-dir pyspark==4.1.4
    maven_file org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0:jar
    mv "$home"/*.jar "$home"/env/lib/python*/site-packages/pyspark/jars/
}

setup() {
    fail "it is a library, not a server; scripts/servers.d/README.md says how to run it"
}

is_ready() {
    false
}
