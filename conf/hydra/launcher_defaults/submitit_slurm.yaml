# @package hydra.launcher
gpus_per_node: ${oc.select:llm.tensor_parallel,null} # only llm=vllm has that key
cpus_per_task: 8
mem_gb: 48
timeout_min: 240
max_num_timeout: 5 # requeues at the time limit; the shard resumes
