# This test stands between the job and its device and disk, to make them fail.
target_link_options(jobs_checkpoint_failures PRIVATE -Wl,--wrap=clq_quantize,--wrap=clqi_worker_run,--wrap=clqi_file_write)
