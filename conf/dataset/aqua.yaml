_target_: e2cam.tasks.datasets.sources.PublicBenchmark
name: aqua
