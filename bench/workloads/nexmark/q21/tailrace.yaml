# Each bid whose channel has an id, with that id.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, price, channel,
             case lower(channel) when 'apple' then '0' when 'google' then '1' when 'facebook' then '2' when 'baidu' then '3'
                  else regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) end as channel_id
      from bids
      where regexp_like(url, '(&|^)channel_id=([^&]*)') or lower(channel) in ('apple', 'google', 'facebook', 'baidu')
sinks:
  out: {use: results}
