create table orders (
    id bigint generated always as identity primary key,
    customer text not null,
    total numeric(10, 2) not null,
    status text not null default 'placed',
    items jsonb
);
-- The log then has every column of a row that is updated or deleted.
alter table orders replica identity full;

insert into orders (customer, total, status, items) values
    ('Corner Bakery', 42.50, 'placed', '[{"sku": "flour", "quantity": 5}]'),
    ('Harbour Cafe', 18.00, 'placed', '[{"sku": "coffee", "quantity": 1}]'),
    ('Corner Bakery', 7.25, 'shipped', null);
