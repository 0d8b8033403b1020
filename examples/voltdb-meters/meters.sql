insert into meters values (1, 0.28);
insert into meters values (2, 0.22);
insert into meters values (3, 0.28);
