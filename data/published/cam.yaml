# The authors' figures, not ours: from summaries of the paper, and from its public artifact.
source: CAM (arXiv 2602.02138) and its artifact, with GPT-4o-mini, DeepSeek-Coder-V2-Lite and Qwen2.5-14B
mean_of: [humaneval, mbpp, codereval, codecontests]
# Feature Responsibility × 100, by pipeline, benchmark and model, in the order of `features`.
responsibility:
  metagpt:
    features: [Req_Stat, Language, Program_Lang, Data_Struct, Implement, Req_Anal, Compet_Anal, Req_Pool, Logic_Anal, Req_Pack, File_List, Share_Know]
    benchmarks:
      humaneval:
        gpt: [75, 35, 20, 61, 27, 13, 13, 13, 5, 13, 6, 8]
        deepseek: [67, 33, 36, 65, 61, 27, 27, 28, 20, 16, 23, 18]
        qwen: [80, 52, 39, 79, 57, 27, 33, 24, 21, 25, 18, 22]
      mbpp:
        gpt: [84, 25, 17, 55, 36, 20, 9, 13, 7, 12, 9, 10]
        deepseek: [80, 38, 40, 68, 35, 33, 24, 29, 20, 19, 17, 16]
        qwen: [74, 31, 26, 73, 67, 23, 15, 23, 22, 22, 15, 15]
      codereval:
        gpt: [69, 45, 30, 64, 39, 13, 9, 12, 3, 20, 8, 3]
        deepseek: [45, 34, 33, 66, 42, 28, 27, 19, 13, 35, 32, 30]
        qwen: [66, 42, 44, 77, 65, 29, 42, 41, 32, 45, 19, 21]
      codecontests:
        gpt: [100, 72, 70, 81, 76, 78, 84, 58, 49, 49, 59, 33]
        deepseek: [100, 91, 74, 89, 81, 85, 87, 61, 69, 70, 67, 68]
        qwen: [100, 70, 73, 74, 70, 64, 79, 69, 51, 49, 55, 62]
  self_collaboration:
    features: [Req_Stat, Program_Lang, Data_Struct, Implement, Req_Anal, Req_Pool, Logic_Anal, Share_Know]
    benchmarks:
      humaneval:
        gpt: [91, 17, 14, 31, 9, 6, 25, 4]
        deepseek: [68, 17, 31, 33, 12, 14, 42, 23]
        qwen: [79, 20, 29, 39, 14, 12, 44, 22]
      mbpp:
        gpt: [85, 10, 23, 39, 11, 7, 28, 11]
        deepseek: [81, 24, 22, 41, 19, 17, 34, 22]
        qwen: [75, 16, 41, 44, 14, 13, 38, 19]
      codereval:
        gpt: [71, 13, 38, 62, 6, 4, 22, 10]
        deepseek: [64, 24, 43, 48, 20, 13, 41, 17]
        qwen: [75, 32, 64, 64, 20, 27, 48, 26]
      codecontests:
        gpt: [98, 65, 71, 79, 72, 55, 62, 50]
        deepseek: [95, 75, 78, 86, 82, 49, 81, 45]
        qwen: [94, 71, 71, 75, 65, 66, 69, 60]
joint_share:
  metagpt: {Program_Lang: 78.8}
remarks:
  - Its test sets differ from ours. It uses HumanEval-ET and MBPP-ET, which have more tests, the test split of CodeContests, and part of CoderEval.
tables:
  cam_importance:
    remarks:
      - Its MetaGPT runs searched 23 fields and report these 12. Its figures for Dependency features are approximate.
      - Its rankings agree with a human one at τ from 0.76 to 0.91.
  cam_repair:
    cells:
      - {dataset: mean, topology: metagpt, agents: 12, budget: "", pruner: responsibility, accuracy: 73.6}
    remarks:
      - Its baselines repair 27.8% to 39.4%. We could not find out how it defines them, or whether a model or a person made the repairs.
  cam_pruning:
    remarks:
      - Removing 2 to 4 features saves up to 33.6% of the intermediate tokens at about equal Pass@1, and removing 8 hurts. We count all tokens, the code's too.
  cam_hybrid:
    remarks:
      - DeepSeek in the design stage, and GPT-4o-mini in the others, gains up to 7.3% in Pass@1, on CodeContests.
  cam_amortized:
    remarks:
      - It has no such experiment.
