_target_: e2cam.simulation.synthetic.Synthetic
name: synthetic
