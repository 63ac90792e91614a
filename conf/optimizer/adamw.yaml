_target_: torch.optim.AdamW # set module.lambda_wd=0, or the weights decay twice
lr: 0.002
weight_decay: 0.01
