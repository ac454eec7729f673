from optrack.cli.main import main

main()
