-- A column of each type that Debezium maps. The row 1 has values, and the row 2 has nulls.
create extension hstore;
create type mood as enum ('sad', 'happy');
create table every (
    id int primary key, b boolean, i2 smallint, i8 bigint, f4 real, f8 double precision,
    price numeric(10,2), wide numeric(50,5), n numeric, m money,
    t text, v varchar(10), c char(3), y bytea, u uuid, j json, jb jsonb, x xml, e mood, bit1 bit(1), bits bit(10),
    vb varbit(20),
    d date, t3 time(3), t6 time, tz timetz, ts3 timestamp(3), ts timestamp, tstz timestamptz, iv interval,
    ip inet, mac macaddr, r int4range, p point, h hstore, o oid,
    ai int[], at text[], an numeric(6,2)[], ad date[], ats timestamp[], au uuid[], al bigint[], ay bytea[], aj jsonb[],
    af float8[]
);
insert into every values (1, true, -32768, 9223372036854775807, 0.1, -1.5e300,
    -12345678.90, 123456789012345678901234567890123456789012345.12345, 0.000000000000000000000000000000000000000001,
    12.34,
    'a "b" é', '1234', 'ab', '\x00ff', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, 2]}', '{"b": null}', '<a/>',
    'happy', '1', '1000000001', '101',
    '1969-12-31', '23:59:59.999', '00:00:00.000001', '12:00:00+02', '2024-02-29 12:34:56.789',
    '1901-01-01 00:00:00.000001', '2024-06-01 12:00:00.123456+02', '1 day 02:03:04.5',
    '10.0.0.1/8', '08:00:2b:01:02:03', '[1,5)', '(1.5,2)', 'a=>1', 7,
    '{1,null}', '{x,y}', '{1.5,-2}', '{2024-01-01}', '{"2024-01-01 01:02:03.000004"}',
    '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{5}', '{"\\x01"}', '{"1"}', '{1.5}');
insert into every (id) values (2);
