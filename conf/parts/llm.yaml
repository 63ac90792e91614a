sampling:
  thinking: false
  temperature: null # null: Qwen3's advice, 0.7, or 0.6 when thinking
  top_p: null # null: 0.8, or 0.95 when thinking
  top_k: 20
  min_p: 0.0
  max_tokens: null # null: 1000, or 16384 when thinking
attempts: 8
price: null # for a million tokens, as in llm.price={input:0.1,output:0.4,cached:0.05}
tag: null # keeps apart the stored calls of models that share a name
same_model: false # true: the replies stored under this name are this model's, though it has moved
