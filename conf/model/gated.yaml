_target_: e2cam.explainer.models.gated.Gated
width: 64
layers: 1
dropout: 0.3 # before the heads
