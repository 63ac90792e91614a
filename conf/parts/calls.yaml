# @package _global_
backends: {} # more back ends for the stages of a pipeline, as in +llm@backends.large=server
cache_dir: runs/calls # the call store
limit: null # use only the first N tasks
dry_run: false # count the calls and send none
sandbox: bubblewrap # or `process`, which does not isolate model-written code
codereval_command: ${oc.select:dataset.command,null} # set it where there is no dataset.command
