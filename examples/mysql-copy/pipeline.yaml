# Keeps a copy of every table of a MySQL database, through its migrations.
#
#   eval "$(scripts/servers start mysql)"
#   sql() { "$MYSQL_CLIENT" -h 127.0.0.1 -P 13306 -u tester -ptester-secret "$@"; }
#   sql < examples/mysql-copy/shop.sql
#   tailrace run examples/mysql-copy/pipeline.yaml
#   sql -e "alter table shop.orders add channel varchar(10) default 'web'; delete from shop.customers where id = 1"
#   sql -e "select * from shop_copy.orders"
name: mysql-copy

sources:
  shop:
    type: mysql
    url: ${MYSQL_URL:-mysql://localhost}
    mode: cdc
    tables: [shop.*]

sinks:
  copy:
    type: mysql
    input: shop
    url: ${MYSQL_URL:-mysql://localhost}
    table: shop_copy.{table}
    create: true

tests:
  - name: the rows of a table reach the copy
    given:
      shop.orders: [{id: 1, status: placed}]
    expect:
      copy: [{id: 1, status: placed}]
