# Three nodes of Apache Kafka, each a broker and a controller, with three replicas of every topic. It shares the download
# of `kafka`. Node N has its process id in $KAFKA_NODES/N/pid, and starts again when it dies, unless N/hold exists.

home=$servers/kafka/home
source "$scripts/servers.d/kafka.sh"
port=([broker1]=9101 [broker2]=9102 [broker3]=9103 [controller1]=9111 [controller2]=9112 [controller3]=9113)
nodes=(1 2 3)

setup() {
    local node voters id
    id="t$(openssl rand -hex 10)A"
    for node in "${nodes[@]}"; do voters+="${voters:+,}$node@127.0.0.1:${port[controller$node]}"; done
    for node in "${nodes[@]}"; do
        mkdir -p "$node"
        cat >"$node/server.properties" <<END
process.roles=broker,controller
node.id=$node
log.dirs=$data/$node/topics
listeners=PLAINTEXT://127.0.0.1:${port[broker$node]},CONTROLLER://127.0.0.1:${port[controller$node]}
advertised.listeners=PLAINTEXT://127.0.0.1:${port[broker$node]}
controller.listener.names=CONTROLLER
controller.quorum.voters=$voters

default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=3
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
END
    done
    "${kafka[@]}" kafka.tools.StorageTool format --config 1/server.properties --cluster-id "$id"
    # A copy is quicker than a start of Java for each further node.
    for node in 2 3; do
        cp --recursive 1/topics "$node"
        sed --in-place "/^directory.id=/d; s/^node.id=.*/node.id=$node/" "$node/topics/meta.properties"
    done
}

keep_running() {
    while :; do
        "${java[@]}" -Xms48m -Xmx256m -cp "$home/lib/*" "${logging[@]}" kafka.Kafka "$1/server.properties" &
        echo $! >"$1/pid"
        wait $! || true
        while sleep 0.2 && [[ -f $1/hold ]]; do :; done
    done
}

serve() {
    local node
    for node in "${nodes[@]}"; do keep_running "$node" & done
    wait
}

is_ready() {
    (($(grep --count 'Kafka Server started' "$data/log") >= 3))
}

variables() {
    cat <<END
KAFKA_NODES_BROKERS=127.0.0.1:${port[broker1]},127.0.0.1:${port[broker2]},127.0.0.1:${port[broker3]}
KAFKA_NODES=$data
END
}
