_target_: lightning.Trainer
max_epochs: 200
min_steps: null
accelerator: auto # or cpu, cuda
devices: 1
deterministic: true # on CUDA too
num_sanity_val_steps: 0
enable_model_summary: false
enable_progress_bar: false # the command draws its own
