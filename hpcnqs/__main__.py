from hpcnqs.cli.main import main

main()
