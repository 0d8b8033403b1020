# Apicurio Registry, in memory. SCHEMA_REGISTRY is where it speaks Confluent's API.

port=([http]=8081)

fetch() {
    maven_file io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all
    tar --extract --file ./*.tar.gz
    rm ./*.tar.gz
}

serve() {
    exec "${java[@]}" -Xms64m -Xmx512m -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="${port[http]}" \
        -jar "$home"/*-runner.jar
}

is_ready() {
    curl --silent --fail --output /dev/null --max-time 10 --noproxy '*' \
        "http://127.0.0.1:${port[http]}/apis/ccompat/v6/subjects"
}

variables() {
    echo "SCHEMA_REGISTRY=http://127.0.0.1:${port[http]}/apis/ccompat/v6"
}
