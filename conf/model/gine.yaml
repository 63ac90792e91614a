_target_: e2cam.explainer.models.gine.GINE
width: 128
layers: 2
dropout: 0.3 # before the heads
