_target_: e2cam.tasks.datasets.sources.Multihop
name: two_wiki
