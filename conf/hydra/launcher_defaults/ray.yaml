# @package hydra.launcher
ray:
  init:
    address: auto # RAY_ADDRESS, or else the cluster that runs on this machine
    object_store_memory: null # the plugin sets one, which a running cluster refuses
    logging_level: warning
  remote:
    num_cpus: 1
    # tensor_parallel times data_parallel, which only llm=vllm has
    num_gpus: ${e2cam.gpus:${oc.select:llm.tensor_parallel,0},${oc.select:llm.data_parallel,1}}
    max_retries: 3 # after a worker's death; the shard resumes
    max_calls: 1 # a fresh worker for each job, so that GPU memory is freed
