# @package _global_
shards: 1 # split the tasks into this many shards, which `e2cam merge` joins
shard: null # the one to run, from 0; or all of them, as in -m 'shard=range(8)'
