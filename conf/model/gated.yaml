_target_: e2cam.explainer.models.gated.Gated
width: 128
layers: 2
dropout: 0.3 # before the heads
