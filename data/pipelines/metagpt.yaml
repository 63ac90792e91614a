# After MetaGPT, with the 12 features that CAM reports. The engineer never sees the problem.
format: e2cam-pipeline/1
name: metagpt
stages:
  - id: requirements
    role: Product manager
    prompt: Turn the problem into requirements. Those who follow see only what you write.
    reads: [problem]
    fields:
      - {name: Req_Stat, category: Specification, description: "the whole problem restated, with its names, examples and limits"}
      - {name: Language, category: Specification, description: the human language of these documents}
      - {name: Program_Lang, category: Specification, description: the programming language to use}
      - {name: Req_Anal, category: Analysis, description: "what the problem really asks, and its corner cases"}
      - {name: Compet_Anal, category: Analysis, type: list, description: "comparable solutions, each with a strength or a weakness"}
      - {name: Req_Pool, category: Analysis, type: list, description: "up to five requirements, each with a priority from P0 to P2"}
  - id: design
    role: Architect
    prompt: Design one Python file that meets the requirements. Those who follow see only what you write.
    reads: [requirements]
    fields:
      - {name: Implement, category: Design, description: "the algorithm, and what is hard about it"}
      - {name: Data_Struct, category: Design, description: "exact, typed signatures, or the format of standard input and output"}
  - id: planning
    role: Project manager
    prompt: Break the design into work for one engineer.
    reads: [design]
    fields:
      - {name: Logic_Anal, category: Analysis, type: list, description: each function and what it must do}
      - {name: Req_Pack, category: Dependency, type: list, description: the standard-library modules needed}
      - {name: File_List, category: Dependency, type: list, description: the files to write}
      - {name: Share_Know, category: Dependency, description: helpers and conventions that all parts share}
  - id: coding
    role: Engineer
    prompt: Write the program that the design and the plan describe.
    reads: [design, planning]
    fields:
      - {name: code, type: code, description: the whole Python file}
    review:
      role: Reviewer
      prompt: Read the code against the design and the plan. Approve it unless you find a real fault.
      rounds: 2
