format csv, header false, partition_by (dt, hm)
