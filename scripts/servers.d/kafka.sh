# Apache Kafka, as one KRaft node. `sasl` is TLS with a password, and `tls` is TLS with a client's certificate.
# `oauth` takes a JWT for the audience `kafka` that is signed with $KAFKA_CERTIFICATES/issuer.key.

port=([plain]=9092 [controller]=9093 [sasl]=9094 [tls]=9095 [oauth]=9096)
user=tester
password=tester-secret
kafka=("${java[@]}" -Xms64m -Xmx512m -cp "$data/classes:$home/lib/*")
logging=(-Dorg.slf4j.simpleLogger.{defaultLogLevel=warn,showDateTime=true,log.kafka.server.KafkaRaftServer=info})

fetch() {
    maven org.apache.kafka:kafka_2.13:4.4.0 org.slf4j:slf4j-simple:2.0.17 org.slf4j:slf4j-api:2.0.17
}

setup() {
    certificates
    javac -J-XX:TieredStopAtLevel=1 -proc:none -cp "$home/lib/*" -d classes "$scripts"/servers.d/Hosted{Policy,Validator}.java
    openssl genrsa -out issuer.key 2048
    local modulus
    modulus=$(openssl rsa -in issuer.key -noout -modulus | cut -d= -f2 | basenc --base16 --decode | basenc --base64url -w0)
    printf '{"keys":[{"kty":"RSA","kid":"test","alg":"RS256","e":"AQAB","n":"%s"}]}' "${modulus//=/}" >issuer.json
    cat server.key server.pem >keystore.pem
    local listeners="PLAINTEXT://127.0.0.1:${port[plain]},SASL_SSL://127.0.0.1:${port[sasl]},SSL://127.0.0.1:${port[tls]}"
    listeners+=",OAUTH://127.0.0.1:${port[oauth]}"
    local scram='org.apache.kafka.common.security.scram.ScramLoginModule required;'
    local plain="org.apache.kafka.common.security.plain.PlainLoginModule required user_$user=\"$password\";"
    cat >server.properties <<END
process.roles=broker,controller
node.id=1
log.dirs=$data/topics
listeners=$listeners,CONTROLLER://127.0.0.1:${port[controller]}
advertised.listeners=$listeners
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:${port[controller]}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,OAUTH:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location=$data/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=$data/ca.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=$plain
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$scram
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$scram

listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.oauth.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
listener.name.oauth.oauthbearer.sasl.server.callback.handler.class=HostedValidator
listener.name.oauth.oauthbearer.connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url=file:$data/issuer.json
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.expected.issuer=tailrace-tests
sasl.oauthbearer.clock.skew.seconds=0

offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=8388608
create.topic.policy.class.name=HostedPolicy
num.network.threads=1
num.io.threads=2
END
    "${kafka[@]}" kafka.tools.StorageTool format --config server.properties --cluster-id "t$(openssl rand -hex 10)A" \
        --add-scram "SCRAM-SHA-256=[name=$user,password=$password]" \
        --add-scram "SCRAM-SHA-512=[name=$user,password=$password]"
}

serve() {
    exec "${kafka[@]}" "${logging[@]}" -Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="file:$data/issuer.json" \
        kafka.Kafka server.properties
}

is_ready() {
    grep --quiet 'Kafka Server started' "$data/log"
}

variables() {
    cat <<END
KAFKA_BROKERS=127.0.0.1:${port[plain]}
KAFKA_SASL_BROKERS=127.0.0.1:${port[sasl]}
KAFKA_TLS_BROKERS=127.0.0.1:${port[tls]}
KAFKA_OAUTH_BROKERS=127.0.0.1:${port[oauth]}
KAFKA_USER=$user
KAFKA_PASSWORD=$password
KAFKA_CERTIFICATES=$data
END
}
