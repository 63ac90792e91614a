_target_: e2cam.designers.shapes.Shape
name: chain
