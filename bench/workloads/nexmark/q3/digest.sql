select sum(copies), sum(copies * hash(name, city, state, id))
from changelog({
  name: 'varchar', city: 'varchar', state: 'varchar', id: 'bigint'});
