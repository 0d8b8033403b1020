-- As for `view`, these are Flink's best case for state that grows: mini-batches, the heap, and no checkpoints.
set 'table.exec.mini-batch.enabled' = 'true';
set 'table.exec.mini-batch.allow-latency' = '1 s';
set 'table.exec.mini-batch.size' = '100000';
reset 'execution.checkpointing.interval';
