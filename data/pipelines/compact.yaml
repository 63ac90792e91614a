# MetaGPT's shape in two calls, for small models and easy problems. The coder never sees the problem.
format: e2cam-pipeline/1
name: compact
max_chars: 160
stages:
  - id: analysis
    role: Analyst
    prompt: Write short notes for a coder who cannot see the problem.
    reads: [problem]
    fields:
      - {name: Req_Stat, category: Specification, description: "what to return, in one sentence"}
      - name: Data_Struct
        category: Design
        description: the def line, copied
        pattern: '^def [A-Za-z0-9_]{1,60}\([A-Za-z0-9_, :=*]{0,100}\):$' # or the body follows
      - {name: Implement, category: Design, description: "how, in one sentence"}
      - {name: Req_Anal, category: Analysis, description: "one corner case, in words"}
  - id: coding
    role: Coder
    prompt: Write the Python function that the notes describe, with no comments or tests.
    reads: [analysis]
    fields:
      - {name: code, type: code, description: the function}
