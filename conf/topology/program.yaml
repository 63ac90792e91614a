_target_: e2cam.proxy.program.Program
