from gemmary.cli.main import main

main()
