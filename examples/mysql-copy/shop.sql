create database shop;
create table shop.customers (
    id bigint primary key,
    name varchar(100) not null
);
create table shop.orders (
    id bigint primary key,
    customer_id bigint not null,
    total decimal(10,2) not null,
    status enum('placed', 'shipped', 'cancelled') not null,
    foreign key (customer_id) references shop.customers (id) on delete cascade
);
insert into shop.customers values (1, 'Ada'), (2, 'Grace');
insert into shop.orders values (1, 1, 19.90, 'placed'), (2, 1, 5.00, 'shipped'), (3, 2, 120.00, 'placed');
