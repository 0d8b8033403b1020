create table customers (id int primary key, country text not null);
create table orders (id bigint primary key, customer_id int references customers, total numeric(12, 2), status text);
insert into customers values (1, 'DE'), (2, 'FR');
insert into orders values (1, 1, 19.90, 'placed'), (2, 1, 35.50, 'shipped'), (3, 2, 12.00, 'placed');
