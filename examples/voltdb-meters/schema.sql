create table meters (meter_id bigint not null primary key, tariff decimal not null);
partition table meters on column meter_id;

create table latest (
  meter_id bigint not null primary key,
  read_at timestamp not null,
  kwh decimal not null,
  cost decimal not null
);
partition table latest on column meter_id;

create procedure TariffOf partition on table meters column meter_id as
  select tariff from meters where meter_id = ?;
