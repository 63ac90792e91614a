_target_: e2cam.encoder.load_encoder
name: sentence-transformers/all-MiniLM-L6-v2 # any model of sentence-transformers
