_target_: e2cam.simulation.settings.Synthetic
name: synthetic_code
