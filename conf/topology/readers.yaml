_target_: e2cam.designers.shapes.Shape
name: readers # each reads its documents, and then again with what the others have said
rounds: 2
roles: [Reader]
