-- The windows differ from run to run, and each bidder's total does not.
select count(*), sum(hash(bidder, bids)) from (
  select bidder, sum(bids) as bids
  from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {bidder: bigint, bids: bigint})
  group by bidder);
