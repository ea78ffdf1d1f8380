from unmurk.cli.app import main

main()
