# @package hydra.launcher
# tensor_parallel times data_parallel, which only llm=vllm has
gpus_per_node: ${e2cam.gpus:${oc.select:llm.tensor_parallel,null},${oc.select:llm.data_parallel,1}}
cpus_per_task: 8
mem_gb: 48
timeout_min: 240
max_num_timeout: 5 # requeues at the time limit; the shard resumes
