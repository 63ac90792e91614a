_target_: e2cam.explainer.models.gatv2.GATv2
width: 64
layers: 1
dropout: 0.3 # before the heads
