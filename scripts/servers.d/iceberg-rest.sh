# Apache Iceberg's own REST catalog, three times over: with tables on disk, with tables in a bucket, and with tables in a
# bucket whose keys it hands out. The bucket is at $S3_ENDPOINT, or else in the shared instance of the server `s3`.

port=([disk]=8181 [s3]=8182 [vending]=8183)

fetch() {
    maven org.apache.iceberg:iceberg-{open-api:1.11.0:test-fixtures,core:1.11.0:tests} \
        org.apache.iceberg:iceberg-{core,data,parquet,orc,aws,aws-bundle}:1.11.0 \
        org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.8 org.xerial:sqlite-jdbc:3.50.3.0 \
        org.apache.hadoop:hadoop-client-{api,runtime}:3.4.1 org.slf4j:slf4j-simple:2.0.17
}

setup() {
    javac -proc:none -cp "$home/lib/*" -d "$data/classes" "$scripts/servers.d/RestCatalogs.java"
    echo "${S3_ENDPOINT:-http://127.0.0.1:8333}" >"$data/endpoint"
}

serve() {
    AWS_EC2_METADATA_DISABLED=true exec "${java[@]}" -Xms64m -Xmx512m -cp "$data/classes:$home/lib/*" \
        -Dorg.slf4j.simpleLogger.defaultLogLevel=warn org.apache.iceberg.rest.RestCatalogs \
        "$data" "$(<"$data/endpoint")" "${port[disk]}" "${port[s3]}" "${port[vending]}"
}

is_ready() {
    listens "${port[vending]}"
}

variables() {
    cat <<END
ICEBERG_REST_URL=http://127.0.0.1:${port[disk]}
ICEBERG_REST_S3_URL=http://127.0.0.1:${port[s3]}
ICEBERG_REST_VENDING_URL=http://127.0.0.1:${port[vending]}
ICEBERG_CLASSPATH=$home/lib/*
END
}
