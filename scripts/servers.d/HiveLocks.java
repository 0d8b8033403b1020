// Creates the metastore's database with the tables of its locks, which it does not make by itself.

import java.sql.DriverManager;
import java.util.List;

public class HiveLocks {
    public static void main(String[] args) throws Exception {
        try (var database = DriverManager.getConnection("jdbc:derby:metastore_db;create=true")) {
            for (var statement : List.of(
                    """
                    create table hive_locks (
                        hl_lock_ext_id bigint not null, hl_lock_int_id bigint not null, hl_txnid bigint,
                        hl_db varchar(128), hl_table varchar(256), hl_partition varchar(767),
                        hl_lock_state char(1), hl_lock_type char(1), hl_last_heartbeat bigint, hl_acquired_at bigint,
                        hl_user varchar(128), hl_host varchar(128), hl_agent_info varchar(128),
                        hl_blockedby_ext_id bigint, hl_blockedby_int_id bigint,
                        primary key (hl_lock_ext_id, hl_lock_int_id))""",
                    "create table next_lock_id (nl_next bigint)",
                    "insert into next_lock_id values (1)",
                    "create table aux_table (mt_key1 varchar(128), mt_key2 bigint, mt_comment varchar(255))")) {
                database.createStatement().execute(statement);
            }
        }
    }
}
