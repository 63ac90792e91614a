max_chars: null # caps each text feature, for small models; null: as the pipeline declares
backends: {} # by stage, the name of its back end, as in +pipeline.backends.design=large
