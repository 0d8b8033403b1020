# Apache Pulsar, as one standalone broker, and Apache's client for Python. A client signs in with a token, or on `tls` with
# its certificate.

port=([plain]=6650 [tls]=6651 [admin]=8650 [bookie]=3181)

fetch() {
    # The broker's libraries only work together in the versions that Pulsar's own build picks.
    cat >pom.xml <<END
<project><modelVersion>4.0.0</modelVersion><groupId>servers</groupId><artifactId>pulsar</artifactId><version>1</version>
<dependencyManagement><dependencies><dependency>
<groupId>org.apache.pulsar</groupId><artifactId>pulsar</artifactId><version>4.2.4</version><type>pom</type><scope>import</scope>
</dependency></dependencies></dependencyManagement>
<dependencies>
<dependency><groupId>org.apache.pulsar</groupId><artifactId>pulsar-broker</artifactId><version>4.2.4</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
</dependencies></project>
END
    MAVEN_OPTS="${java[*]:1} ${MAVEN_OPTS:-}" mvn --batch-mode --quiet \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DincludeScope=runtime -DoutputDirectory=lib
    python3 -m venv env
    env/bin/pip install --quiet pulsar-client==3.13.0
}

setup() {
    certificates
    openssl rand 32 >secret.key
    python3 - >token <<END
import base64, hmac
def part(data): return base64.urlsafe_b64encode(data).rstrip(b"=")
signed = part(b'{"alg":"HS256"}') + b"." + part(b'{"sub":"tester"}')
print((signed + b"." + part(hmac.digest(open("secret.key", "rb").read(), signed, "sha256"))).decode())
END
    local providers=org.apache.pulsar.broker.authentication.AuthenticationProvider
    # The bookie reads this file too.
    cat >standalone.conf <<END
clusterName=standalone
bindAddress=127.0.0.1
advertisedAddress=127.0.0.1
listeningInterface=lo
allowLoopback=true
brokerServicePort=${port[plain]}
brokerServicePortTls=${port[tls]}
webServicePort=${port[admin]}

tlsCertificateFilePath=$data/server.pem
tlsKeyFilePath=$data/server.key
tlsTrustCertsFilePath=$data/ca.pem
authenticationEnabled=true
authenticationProviders=${providers}Token,${providers}Tls
tokenSecretKey=file://$data/secret.key
brokerClientAuthenticationPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken
brokerClientAuthenticationParameters=file://$data/token

maxMessageSize=1048576
managedLedgerDefaultEnsembleSize=1
managedLedgerDefaultWriteQuorum=1
managedLedgerDefaultAckQuorum=1
managedLedgerCacheSizeMB=16
defaultNumberOfNamespaceBundles=1
brokerDeleteInactiveTopicsEnabled=false
loadBalancerEnabled=false
journalSyncData=false
journalMaxGroupWaitMSec=1
journalPreAllocSizeMB=1
dbStorage_writeCacheMaxSizeMb=16
dbStorage_readAheadCacheMaxSizeMb=16
dbStorage_rocksDB_blockCacheSize=8388608
diskUsageThreshold=0.999
diskUsageWarnThreshold=0.99
END
}

serve() {
    exec "${java[@]}" -Xms64m -Xmx384m -XX:MaxDirectMemorySize=384m -cp "$home/lib/*" \
        --add-opens=java.base/{java.io,java.nio,java.util.zip,sun.net,sun.nio.ch,jdk.internal.misc}=ALL-UNNAMED \
        --add-opens=java.management/sun.management=ALL-UNNAMED \
        -Dslf4j.provider=org.slf4j.simple.SimpleServiceProvider -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        org.apache.pulsar.PulsarStandaloneStarter --config standalone.conf --no-functions-worker --no-stream-storage \
        --bookkeeper-port "${port[bookie]}"
}

is_ready() {
    listens "${port[admin]}" && python3 - 2>/dev/null <<END
from urllib.request import ProxyHandler, Request, build_opener
url = "http://127.0.0.1:${port[admin]}/admin/v2/namespaces/public/default"
build_opener(ProxyHandler({})).open(Request(url, headers={"Authorization": "Bearer $(<"$data/token")"}), timeout=10)
END
}

variables() {
    cat <<END
PULSAR_URL=pulsar://127.0.0.1:${port[plain]}
PULSAR_TLS_URL=pulsar+ssl://127.0.0.1:${port[tls]}
PULSAR_ADMIN_URL=http://127.0.0.1:${port[admin]}
PULSAR_TOKEN=$(<"$data/token")
PULSAR_CERTIFICATES=$data
PULSAR_PYTHON=$home/env/bin/python
END
}
