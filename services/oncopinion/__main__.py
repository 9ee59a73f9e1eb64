from oncopinion.cli.main import main

main()
