max_chars: null # caps each text feature, for small models; null: as the pipeline declares
runs_code: null # turns in which the coder mends code that fails the visible examples
backends: {} # by stage, the name of its back end, as in +pipeline.backends.design=large
