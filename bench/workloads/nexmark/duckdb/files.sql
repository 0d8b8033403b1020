format json, per_thread_output
