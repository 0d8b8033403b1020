-- The rows of a result that changes, with 1 as the `copies` of an insert and -1 as those of a delete. tailrace writes a
-- column `op`, Flink writes Debezium's events, and DuckDB only the final rows.
create macro changelog(columns, files := '${OUT}/result/[!._]*') as table
select unnest(json_transform(line, to_json(columns))), if(op in ('d', 'delete'), -1, 1)::hugeint as copies
from (
  select json ->> 'op' as op, case op when 'c' then json -> 'after' when 'd' then json -> 'before' else json end as line
  from read_ndjson_objects(files));

${QUERY}
