_target_: e2cam.explainer.models.gine.GINE
width: 64
layers: 1
dropout: 0.3 # before the heads
