lambda_node: 1.0 # the weight of the agents' loss, beside the edges'
lambda_wd: 0.0001 # of the squared norm of the weights
query_noise: 4.0 # added to the question's embedding in training
text_dropout: 0.2 # the share of training graphs that are seen with no embeddings
monitor: val/loss # picks the best epoch; or val/{node,edge}_{auc,spearman,top_k}
prior: true # start from what each role is usually worth
threads: 1 # more gain little, and cost much when the machine is shared
