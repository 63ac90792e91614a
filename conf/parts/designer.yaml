path: null # the folder of a fitted designer; null: fit one, once for each cache_dir
graphs: 1 # proposed for each task
limit: ${oc.select:limit,null} # fit on the first N calibration tasks; below 40, training shortens to match
temperature: 0.7 # while fitting, whatever llm.sampling.temperature is
fit_on: [] # data sets; empty: the command's own, or for ofa_mas on a benchmark, all six
