from e2cam.cli.main import main

main()
