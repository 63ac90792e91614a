_target_: e2cam.Vllm
sampling: {} # changes to e2cam.Sampling
tensor_parallel: 1 # GPUs for each replica; it stands here for launchers to read
