# MySQL 9 from conda-forge, on its default settings but for its address and its certificate. The user `tester` has every
# right, so a test creates the databases and the users that it needs.

port=([client]=13306)
user=tester
password=tester-secret

fetch() {
    micromamba create --yes --quiet --prefix "$home/conda" --override-channels --channel conda-forge \
        mysql-server=9 mysql-client=9
}

setup() {
    certificates
    rm -rf own
    cat >first.sql <<END
create user '$user'@'%' identified by '$password';
grant all on *.* to '$user'@'%' with grant option;
create database test;
END
    "$home/conda/bin/mysqld" --no-defaults --initialize --user "$(id -un)" --datadir "$data/own" \
        --init-file "$data/first.sql"
}

serve() {
    exec "$home/conda/bin/mysqld" --no-defaults --user "$(id -un)" --datadir "$data/own" \
        --bind-address 127.0.0.1 --port "${port[client]}" --socket= --loose-mysqlx=OFF \
        --ssl-ca "$data/ca.pem" --ssl-cert "$data/server.pem" --ssl-key "$data/server.key"
}

is_ready() {
    MYSQL_PWD=$password "$home/conda/bin/mysql" --no-defaults --host 127.0.0.1 --port "${port[client]}" --user "$user" \
        --execute 'do 1' 2>/dev/null
}

variables() {
    cat <<END
MYSQL_URL=mysql://$user:$password@127.0.0.1:${port[client]}/test
MYSQL_CLIENT=$home/conda/bin/mysql
MYSQL_CERTIFICATES=$data
MYSQL_SERVER=$name
END
}
