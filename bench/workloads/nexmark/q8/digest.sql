select count(*), sum(hash(id, name, window_start))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  id: bigint, name: varchar, window_start: timestamp});
