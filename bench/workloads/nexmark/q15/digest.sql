select sum(copies), sum(copies * hash(
  dt, bids, low_bids, middle_bids, high_bids, bidders, low_bidders, middle_bidders, high_bidders, auctions,
  low_auctions, middle_auctions, high_auctions))
from changelog({
  dt: 'varchar', bids: 'bigint', low_bids: 'bigint', middle_bids: 'bigint', high_bids: 'bigint', bidders: 'bigint',
  low_bidders: 'bigint', middle_bidders: 'bigint', high_bidders: 'bigint', auctions: 'bigint', low_auctions: 'bigint',
  middle_auctions: 'bigint', high_auctions: 'bigint'});
