# VoltDB's community edition, as one node with two partitions. Its jar needs x86-64 and Java 8. It keeps its rows in
# memory, so a restart has only those of the last snapshot in VOLTDB_SNAPSHOTS. VOLTDB_CLASSPATH holds its Java client.

port=([client]=21212 [admin]=21211 [internal]=3021 [zookeeper]=7181)

fetch() {
    micromamba create --yes --quiet --prefix "$home/env" --override-channels --channel conda-forge openjdk=8
    maven org.voltdb:voltdbclient:16.0.0 org.slf4j:slf4j-nop:1.7.36
    mv lib client
    # Its POM names few of the libraries that it needs.
    maven org.voltdb:voltdb:10.1.1 log4j:log4j:1.2.17 org.slf4j:slf4j-nop:1.7.36 \
        org.apache.commons:commons-lang3:3.12.0 org.apache.calcite:calcite-core:1.17.0 org.apache.avro:avro:1.9.2 \
        org.apache.felix:org.apache.felix.framework:5.6.12 org.apache.kafka:kafka-clients:2.3.1 \
        org.eclipse.jetty:jetty-{servlet,continuation}:9.4.53.v20231009 org.xerial.snappy:snappy-java:1.1.10.5 \
        org.aeonbits.owner:owner-java8:1.0.9 net.java.dev.jna:jna:5.13.0
    # Only a procedure in Java can abort.
    cat >Deposit.java <<'END'
import org.voltdb.*;

public class Deposit extends VoltProcedure {
    public final SQLStmt insert = new SQLStmt("insert into deposits values (?, ?, ?)");

    public VoltTable[] run(long id, int amount, byte[] receipt) {
        if (amount < 0) throw new VoltAbortException("a deposit cannot be negative");
        voltQueueSQL(insert, id, amount, receipt);
        return voltExecuteSQL(true);
    }
}
END
    env/bin/javac -proc:none -cp 'lib/*' Deposit.java
    env/bin/jar cf procedures.jar Deposit.class
}

# Verifying its classes would load a library that it never calls here, and that Maven Central lacks.
voltdb=("$home/env/bin/java" "${java[@]:1}" -noverify -Xms256m -Xmx1g -Duse.javalib=true -Djava.io.tmpdir="$data"
    -Dlog4j.configuration="file:$data/log4j.properties" -cp "$home/lib/*" org.voltdb.VoltDB)

setup() {
    printf 'log4j.%s\n' rootLogger=WARN,all logger.CONSOLE=INFO appender.all=org.apache.log4j.ConsoleAppender \
        appender.all.layout=org.apache.log4j.SimpleLayout >log4j.properties
    cat >deployment.xml <<END
<deployment>
  <cluster sitesperhost="2"/>
  <httpd enabled="false"><jsonapi enabled="false"/></httpd>
  <security enabled="true"/>
  <users>
    <user name="tests" password="volt-secret" roles="administrator"/>
    <user name="guest" password="guest-secret" roles="nothing"/>
  </users>
</deployment>
END
    cat >schema.sql <<END
create role nothing;
create table deposits (id bigint not null, amount integer, receipt varbinary(8));
partition table deposits on column id;
create procedure partition on table deposits column id from class Deposit;
END
    "${voltdb[@]}" initialize deployment deployment.xml schema schema.sql classes "$home/procedures.jar" \
        voltdbroot voltdbroot
}

serve() {
    exec "${voltdb[@]}" probe voltdbroot voltdbroot hostcount 1 mesh "127.0.0.1:${port[internal]}" \
        externalinterface 127.0.0.1 internalinterface 127.0.0.1 port "127.0.0.1:${port[client]}" \
        adminport "127.0.0.1:${port[admin]}" internalport "${port[internal]}" zkport "127.0.0.1:${port[zookeeper]}"
}

is_ready() {
    grep -q 'Server completed initialization' "$data/log"
}

variables() {
    cat <<END
VOLTDB_SERVERS=127.0.0.1:${port[client]}
VOLTDB_ADMIN=127.0.0.1:${port[admin]}
VOLTDB_USER=tests
VOLTDB_PASSWORD=volt-secret
VOLTDB_SNAPSHOTS=$data/voltdbroot/snapshots
VOLTDB_CLASSPATH=$home/client/*
END
}
