create table products (sku varchar(20) primary key, price decimal(8,2) not null);
insert into products values ('kettle', 19.90), ('teapot', 32.00);
