# After Self-Collaboration, with the 8 features that CAM reports. Every role sees the problem.
format: e2cam-pipeline/1
name: self_collaboration
stages:
  - id: analysis
    role: Analyst
    prompt: Plan a solution to the problem in short notes. Write no code.
    reads: [problem]
    fields:
      - {name: Req_Stat, category: Specification, description: the problem restated}
      - {name: Program_Lang, category: Specification, description: the programming language to use}
      - {name: Data_Struct, category: Design, description: "the signature, or the format of input and output"}
      - {name: Implement, category: Design, description: the algorithm}
      - {name: Req_Anal, category: Analysis, description: corner cases}
      - {name: Req_Pool, category: Analysis, type: list, description: the subproblems}
      - {name: Logic_Anal, category: Analysis, type: list, description: the main steps}
      - {name: Share_Know, category: Dependency, description: helpers or modules needed}
  - id: coding
    role: Coder
    prompt: Solve the problem in Python, following the analyst's notes.
    reads: [problem, analysis]
    fields:
      - {name: code, type: code, description: the whole Python program}
    review:
      role: Tester
      prompt: Trace the code on a few inputs of your own. Approve it unless one goes wrong.
