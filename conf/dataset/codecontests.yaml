_target_: e2cam.tasks.datasets.sources.CodeContests
