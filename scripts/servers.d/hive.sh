# Hive's standalone metastore, on an embedded Derby database. HIVE_CLASSPATH holds its Java client.

port=([thrift]=9083)

fetch() {
    # The hadoop-annotations that it would bring asks for a jar that Java 9 removed.
    maven org.apache.hive:hive-standalone-metastore-server:4.0.1 \
        org.apache.hadoop:hadoop-{annotations,common,hdfs,hdfs-client,mapreduce-client-core}:3.3.6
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
    exec "${java[@]}" -Xms64m -Xmx512m -cp "$home/lib/*" \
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
