_target_: e2cam.explainer.models.gatv2.GATv2
width: 128
layers: 2
dropout: 0.3 # before the heads
