# Hive's standalone metastore, on an embedded Derby database. HIVE_CLASSPATH holds its Java client.
# To it, `s3a://` is the shared instance of the server `s3`.

port=([thrift]=9083)

fetch() {
    # The hadoop-annotations that it would bring asks for a jar that Java 9 removed.
    maven org.apache.hive:hive-standalone-metastore-server:4.0.1 \
        org.apache.hadoop:hadoop-{annotations,common,hdfs,hdfs-client,mapreduce-client-core,aws}:3.3.6
}

setup() {
    local setting
    mkdir "$data/conf"
    {
        echo '<configuration>'
        for setting in endpoint=http://127.0.0.1:8333 endpoint.region=us-east-1 path.style.access=true \
            aws.credentials.provider=org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider \
            access.key=tailrace secret.key=only-for-local-tests directory.marker.retention=keep; do
            echo "<property><name>fs.s3a.${setting%%=*}</name><value>${setting#*=}</value></property>"
        done
        echo '</configuration>'
    } >"$data/conf/core-site.xml"
    "${java[@]}" -cp "$(echo "$home"/lib/derby-*.jar)" "$scripts/servers.d/HiveLocks.java"
}

serve() {
    local option options=()
    # Its SQL scripts are not on Maven Central, so it makes its own tables, and runs no task that needs others.
    for option in \
        metastore.thrift.bind.host=127.0.0.1 \
        metastore.warehouse.dir="$data/warehouse" \
        metastore.schema.verification=false \
        datanucleus.schema.autoCreateAll=true \
        metastore.task.threads.always=org.apache.hadoop.hive.metastore.events.EventCleanerTask \
        metastore.housekeeping.threads.on=false \
        metastore.expression.proxy=org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy \
        metastore.server.min.threads=2; do
        options+=(--hiveconf "$option")
    done
    exec "${java[@]}" -Xms64m -Xmx512m -cp "$data/conf:$home/lib/*" \
        org.apache.hadoop.hive.metastore.HiveMetaStore -p "${port[thrift]}" "${options[@]}"
}

is_ready() {
    listens "${port[thrift]}"
}

variables() {
    cat <<END
HIVE_METASTORE=thrift://127.0.0.1:${port[thrift]}
HIVE_CLASSPATH=$home/lib/*
END
}
