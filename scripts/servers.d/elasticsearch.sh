# Elasticsearch, as one node with TLS and a user. It is Elastic's own build for tests, which has the security module.

port=([http]=9200 [transport]=9300)
user=tester
password=tester-secret

fetch() {
    maven_file org.elasticsearch.distribution.integ-test-zip:elasticsearch:8.17.2:zip
    python3 -m zipfile --extract ./*.zip .
    mv elasticsearch-*/* .
    rm -r ./*.zip elasticsearch-*/
    mkdir -p plugins/email
    javac -proc:none -cp 'lib/*' -d classes "$scripts/servers.d/EmailAnalysis.java"
    jar --create --file plugins/email/email.jar -C classes .
    printf '%s\n' name=email classname=EmailAnalysis description=Stand-ins version=1 java.version=17 \
        elasticsearch.version=8.17.2 >plugins/email/plugin-descriptor.properties
}

setup() {
    certificates
    mkdir -p config tmp
    cp "$home/config/log4j2.properties" server.pem server.key config
    : >config/jvm.options
    echo "$user:$password" >config/users
    echo "superuser:$user" >config/users_roles
    cat >config/elasticsearch.yml <<END
discovery.type: single-node
network.host: 127.0.0.1
http.port: ${port[http]}
transport.port: ${port[transport]}
http.max_content_length: 8mb
path.data: $data/indices
path.logs: $data/logs
cluster.routing.allocation.disk.threshold_enabled: false
xpack.security.enabled: true
xpack.security.autoconfiguration.enabled: false
xpack.security.http.ssl: {enabled: true, certificate: server.pem, key: server.key}
END
}

serve() {
    export ES_TMPDIR=$data/tmp
    local options="${java[*]:1} -Xms384m -Xmx384m -XX:-AlwaysPreTouch"
    ES_JAVA_HOME=$(dirname "$(dirname "$(realpath "$(command -v java)")")") ES_PATH_CONF=$data/config \
        ES_JAVA_OPTS=$options CLI_JAVA_OPTS=${java[*]:1} exec_unprivileged bash "$home/bin/elasticsearch"
}

is_ready() {
    curl --silent --fail --output /dev/null --max-time 10 --noproxy '*' --cacert "$data/ca.pem" \
        --user "$user:$password" "https://127.0.0.1:${port[http]}/_cluster/health?wait_for_status=yellow&timeout=5s"
}

variables() {
    cat <<END
ELASTICSEARCH_URL=https://127.0.0.1:${port[http]}
ELASTICSEARCH_USER=$user
ELASTICSEARCH_PASSWORD=$password
ELASTICSEARCH_CA=$data/ca.pem
END
}
