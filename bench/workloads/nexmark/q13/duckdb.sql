select b.auction, b.bidder, b.price, b.date_time, l.label
from bids b join read_csv('${DATA}/labels.csv', header = false, columns = {id: bigint, label: varchar}) l
  on b.auction % 10000 = l.id
