defaults:
  - /parts/shape@_here_
  - _self_

name: readers # each reads its documents, and then again with what the others have said
rounds: 2
roles: [Reader]
