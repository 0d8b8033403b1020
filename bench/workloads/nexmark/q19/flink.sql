${MINI_BATCHES}
${CHANGELOG}
select * from (select *, row_number() over (partition by auction order by price desc) as place from bids)
where place <= 10
